package dialect

import (
	"strings"
	"time"
)

// The layouts name their zones literally because time.Parse takes an
// abbreviation that it does not know for UTC.
var (
	isoLayouts = []string{
		time.RFC3339,
		"2006-01-02T15:04Z07:00", // Atlassian
		"2006-01-02T15:04:05Z0700",
		"2006-01-02 15:04:05Z07:00",
	}
	httpLayouts = []string{
		"2 Jan 2006 15:04:05 GMT",
		"2 Jan 2006 15:04:05 UTC",
		"2 Jan 2006 15:04:05 -0700",
		"02-Jan-06 15:04:05 GMT", // RFC 850
		"02-Jan-06 15:04:05 UTC",
		"02-Jan-2006 15:04:05 GMT",
		time.ANSIC,
	}
)

// parseDate reads an HTTP date or an ISO 8601 time. A weekday and its comma
// are optional, so a date survives being split as a list.
func parseDate(s string) (time.Time, bool) {
	if _, rest, ok := strings.Cut(s, ","); ok && !isDigit(s[0]) {
		s = trim(rest)
	}
	if t, ok := parseFixdate(s); ok {
		return t, true
	}
	// A failed time.Parse allocates, so spare it what cannot match.
	if len(s) < len("2006-01-02T15:04Z") || len(s) > len(time.RFC3339Nano) {
		return time.Time{}, false
	}
	layouts := httpLayouts
	if s[4] == '-' {
		layouts = isoLayouts
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, s, time.UTC); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// parseFixdate is the fast path for "10 Mar 2026 12:00:00 GMT", the form of
// nearly every Date.
func parseFixdate(s string) (time.Time, bool) {
	if len(s) != 24 || s[2] != ' ' || s[6] != ' ' || s[11] != ' ' || s[14] != ':' || s[17] != ':' ||
		s[20:] != " GMT" && s[20:] != " UTC" {
		return time.Time{}, false
	}
	day, month := twoDigits(s), parseMonth(s[3:6])
	century, year := twoDigits(s[7:]), twoDigits(s[9:])
	hour, minute, second := twoDigits(s[12:]), twoDigits(s[15:]), twoDigits(s[18:])
	if day < 1 || day > 31 || month == 0 || century > 99 || year > 99 || hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, false
	}
	t := time.Date(century*100+year, month, day, hour, minute, second, 0, time.UTC)
	return t, day <= 28 || t.Day() == day // time.Date turns 30 Feb into March
}

// twoDigits returns 100, which no part of a date can be, if s does not start with two.
func twoDigits(s string) int {
	if !isDigit(s[0]) || !isDigit(s[1]) {
		return 100
	}
	return int(s[0]-'0')*10 + int(s[1]-'0')
}

func parseMonth(s string) time.Month {
	const months = "JanFebMarAprMayJunJulAugSepOctNovDec"
	if i := strings.Index(months, s); i%3 == 0 {
		return time.Month(i/3 + 1)
	}
	return 0
}
