// Has the same conversation whole and streamed, in each API and with each model. The model is to call tools, and then
// to answer. Each conversation is printed as a line of JSON, with the two replies as the official SDK has read them.

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { toResponseInputItems } from "openai/lib/responses/ResponseInputItems";

type Converse = (model: string, streamed: boolean) => Promise<unknown[]>;

const [node, ...models] = process.argv.slice(2);
if (models.length === 0) {
  throw new Error("usage: node sdk_replies.ts NODE_URL MODEL...");
}
const anthropic = new Anthropic({ baseURL: `${node}/anthropic`, apiKey: "unused", maxRetries: 0 });
const openai = new OpenAI({ baseURL: `${node}/openai/v1`, apiKey: "unused", maxRetries: 0 });

const task = { role: "user" as const, content: "Read both files." };
const result = "It is empty.";
const tool = { name: "read_file", description: "Returns the text of a file." };
const schema = { type: "object" as const, properties: { path: { type: "string" } } };

async function inMessages(model: string, streamed: boolean): Promise<unknown[]> {
  const ask = (messages: Anthropic.MessageParam[]): Promise<Anthropic.Message> => {
    const request: Anthropic.MessageCreateParamsNonStreaming = {
      model,
      messages,
      max_tokens: 4096,
      thinking: { type: "enabled", budget_tokens: 2048 },
      tools: [{ ...tool, input_schema: schema }],
    };
    return streamed ? anthropic.messages.stream(request).finalMessage() : anthropic.messages.create(request);
  };
  const first = await ask([task]);
  const results = first.content
    .filter((block) => block.type === "tool_use")
    .map((call) => ({ type: "tool_result" as const, tool_use_id: call.id, content: result }));
  return [first, await ask([task, { role: "assistant", content: first.content }, { role: "user", content: results }])];
}

async function inChat(model: string, streamed: boolean): Promise<unknown[]> {
  const ask = (messages: OpenAI.ChatCompletionMessageParam[]): Promise<OpenAI.ChatCompletion> => {
    const tools: OpenAI.ChatCompletionTool[] = [{ type: "function", function: { ...tool, parameters: schema } }];
    const request = { model, messages, tools, reasoning_effort: "low" as const };
    return streamed
      ? openai.chat.completions.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion()
      : openai.chat.completions.create(request);
  };
  const first = await ask([task]);
  // A server's own reasoning_content is not sent back, since the SDK keeps only its last piece from a stream.
  const { role, content, tool_calls } = first.choices[0].message;
  const message = { role, content, tool_calls };
  const results = (message.tool_calls ?? []).map(({ id }) => ({
    role: "tool" as const,
    tool_call_id: id,
    content: result,
  }));
  return [first, await ask([task, message, ...results])];
}

async function inResponses(model: string, streamed: boolean): Promise<unknown[]> {
  const ask = (input: OpenAI.Responses.ResponseInput): Promise<OpenAI.Responses.Response> => {
    const request = {
      model,
      input,
      store: false,
      reasoning: { effort: "low" as const, summary: "auto" as const },
      include: ["reasoning.encrypted_content" as const],
      tools: [{ type: "function" as const, ...tool, parameters: schema, strict: false }],
    };
    return streamed ? openai.responses.stream(request).finalResponse() : openai.responses.create(request);
  };
  const first = await ask([task]);
  const results = first.output
    .filter((item) => item.type === "function_call")
    .map((call) => ({ type: "function_call_output" as const, call_id: call.call_id, output: result }));
  return [first, await ask([task, ...toResponseInputItems(first.output), ...results])];
}

const apis: Record<string, Converse> = { messages: inMessages, chat: inChat, responses: inResponses };
for (const [api, converse] of Object.entries(apis)) {
  for (const model of models) {
    for (const streamed of [false, true]) {
      const outcome = await converse(model, streamed).then(
        (replies) => ({ replies }),
        (error: unknown) => ({ error: String(error) }),
      );
      console.log(JSON.stringify({ api, model, ...outcome }));
    }
  }
}
