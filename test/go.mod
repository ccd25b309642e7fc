module github.com/ratebudget/ratebudget/test

go 1.26.0

require (
	github.com/ratebudget/ratebudget v0.0.0
	github.com/redis/go-redis/v9 v9.24.1
	github.com/tidwall/gjson v1.21.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.3.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/ratebudget/ratebudget => ../
