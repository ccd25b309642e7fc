package config

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/config/internal/embedded"
	"github.com/ratebudget/ratebudget/coordinator"
)

// embeddedTimeout is long because an operation may queue for the file lock behind many processes.
const embeddedTimeout = 30 * time.Second

// Embedded reports whether the store is the embedded one, for want of a redis setting.
func (c *Config) Embedded() bool { return c.Redis == nil }

// Store describes the store without credentials, as "redis://host:6379/0" or "embedded:/folder".
func (c *Config) Store() string {
	if c.Embedded() {
		return "embedded:" + c.State
	}
	return c.Redis.String()
}

// Connect makes a client of the store, for the caller to close. Redis is not
// dialled until the first command.
func (c *Config) Connect() (redis.UniversalClient, error) {
	if c.Embedded() {
		return embedded.Open(c.State)
	}
	return c.Redis.client(), nil
}

// Open makes a coordinator on the store, and a function that closes both. It
// declares no budget.
func (c *Config) Open(opts ...coordinator.Option) (*coordinator.Coordinator, func() error, error) {
	rdb, err := c.Connect()
	if err != nil {
		return nil, nil, err
	}
	timeout := embeddedTimeout
	if !c.Embedded() {
		timeout = c.Redis.timeout()
	}
	coord := coordinator.New(rdb, append([]coordinator.Option{coordinator.WithTimeout(timeout)}, opts...)...)
	return coord, func() error { return errors.Join(coord.Close(), rdb.Close()) }, nil
}
