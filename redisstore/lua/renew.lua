-- For each key of slots, holds a list of leases for a new term, or frees them.
-- A lease that Redis has lost or never knew is held like any other, whatever
-- the limit, because its request is in flight all the same.

local hold, ends = next_number() == 1, now + next_number()
for _, key in ipairs(KEYS) do
  for _ = 1, next_number() do
    if hold then
      slots_hold(key, next_text(), ends)
    else
      slots_free(key, next_text())
    end
  end
  if hold then
    slots_keep(key, ends)
  end
end
return {}
