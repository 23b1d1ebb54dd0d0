// Sends a batch with Anthropic's SDK, waits for its end, and prints each result.
// The SDK fetches the results from the address that the batch names, and sends its key there.

import { setTimeout } from "node:timers/promises";

import Anthropic from "@anthropic-ai/sdk";

const [baseURL, apiKey, model] = process.argv.slice(2);
const batches = new Anthropic({ baseURL, apiKey, maxRetries: 0 }).messages.batches;

let batch = await batches.create({
  requests: ["first", "second"].map((name) => ({
    custom_id: name,
    params: { model, max_tokens: 50, messages: [{ role: "user", content: name }] },
  })),
});
while (batch.processing_status !== "ended") {
  await setTimeout(20);
  batch = await batches.retrieve(batch.id);
}
for await (const { custom_id: name, result } of await batches.results(batch.id)) {
  const block = result.type === "succeeded" ? result.message.content[0] : undefined;
  console.log(name, block?.type === "text" ? block.text : result.type);
}
