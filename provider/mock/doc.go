// Package mock imitates a model provider, with its rate limits, prompt cache, bills and errors. Tests and the demo
// use it in the place of a real one.
//
// Make one Provider for each model with New, on a shared Account if the models share keys and credit. Then call it in
// one of three ways:
//
//   - Serve only says whether a call was served or refused.
//   - Do also returns the HTTP reply that the provider's Dialect would send.
//   - Handler serves the providers' real APIs, to a Client or to a provider's own SDK.
//
// A Provider's Set methods, such as SetOutage, inject faults while it runs. A Script decides how one call turns out,
// and a Task scripts a conversation with tool calls. With Config.Caching, a provider keeps a prompt cache.
//
// Listed gives the Config of a real model, which bills by a price list of this package's own. With Config.Greedy it
// takes all that a request allows: output up to the request's limit or the model's, cache writes, web searches, and
// a whole context window for a stored file. Config.Observe gets the bill of each request.
//
// A Handler also serves OpenAI's and Anthropic's files and batches, and OpenAI's uploads, conversations and stored
// responses. They belong to the Account. A batch or a background response stays open until a test ends it, with a
// method such as Account.EndBatch or Account.EndResponse.
//
// With Config.Strict, a Handler refuses the bodies that a real service would. With Config.Cloud, it serves a model as
// Bedrock or Vertex does, and checks the credentials that Account.AddAWSKey and Account.ServiceAccount set up. ListedOn
// gives the Config of a real model there. All of this follows the vendors' manuals and SDKs and their users' reports,
// and none of it was compared with a live service.
//
// Callers must bound how many calls they make at once. This package must share no code with the ledger or with the
// product's readers of replies, because they are tested against it.
//
// The package reads the time only from package time and starts no goroutine, so it also runs under testing/synctest.
package mock
