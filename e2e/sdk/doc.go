// Package sdk tests Quorate with the official Go SDKs of OpenAI, Anthropic and Google. It has only tests, which
// "make test" runs. They need no network, because every provider is the mock.
//
// The SDKs call the mock in three ways: directly, which shows that the mock is a fair stand-in for a provider;
// through the gateway; and through the Go client's transport.
//
// The build tag clouds adds the SDKs' clients of Bedrock and Vertex, whose requests are compared with the gateway's.
// They take long to compile, so "make clients" runs them.
package sdk
