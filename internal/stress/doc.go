// Package stress holds only tests, which try to break a Transport through its public
// API: a seeded fault simulation, a soak on real sockets, and the bounds on what a
// server can make a client spend. docs/bounds.md says how to run their long forms.
package stress
