package sdk

import (
	"github.com/gocolly/colly/v2"

	"github.com/polite/polite"
)

// Colly returns a collector whose requests go through t. Config.PerHost takes the
// place of a LimitRule, and Config.AttemptTimeout and BodyTimeout that of its timeout.
//
// Set a proxy on Config.Base: the collector's SetProxy and SetProxyFunc silently replace t.
func Colly(t *polite.Transport, opts ...colly.CollectorOption) *colly.Collector {
	c := colly.NewCollector(opts...)
	c.WithTransport(t)
	c.SetRequestTimeout(0) // its ten seconds would include the wait for a turn
	return c
}
