// Package sdk holds a recipe for putting polite under each of several SDKs.
// Each file stands alone, and is meant to be copied rather than imported.
//
// A recipe hands the SDK a Transport, leaves exactly one of the two to retry,
// and takes away any timeout that would count time spent in a queue.
package sdk
