module github.com/quorate/quorate/e2e

go 1.26.0

ignore ./clients/node_modules

replace github.com/quorate/quorate => ../

require (
	github.com/quorate/quorate v0.0.0
	github.com/tidwall/gjson v1.21.0
)

require (
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.3.0 // indirect
)
