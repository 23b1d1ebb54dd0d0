"""Has the same conversation whole and streamed, in each API and with each model.

Usage: sdk_replies.py NODE_URL MODEL...

The model is to call tools, and then to answer. Each conversation is printed as a line
of JSON, with the two replies as the official SDK has read them.
"""

import json
import sys
from typing import Any

import anthropic
import openai

TASK = {"role": "user", "content": "Read both files."}
RESULT = "It is empty."
TOOL = {"name": "read_file", "description": "Returns the text of a file."}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


class Messages:
    def __init__(self, node: str) -> None:
        client = anthropic.Anthropic(
            base_url=f"{node}/anthropic", api_key="unused", max_retries=0
        )
        self.api = client.messages

    def ask(self, model: str, history: list[Any], streamed: bool) -> Any:
        request: dict[str, Any] = {
            "model": model,
            "messages": history,
            "max_tokens": 4096,
            "thinking": {"type": "enabled", "budget_tokens": 2048},
            "tools": [{**TOOL, "input_schema": SCHEMA}],
        }
        if not streamed:
            return self.api.create(**request)
        with self.api.stream(**request) as stream:
            return stream.get_final_message()

    def follow(self, reply: Any) -> list[Any]:
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": RESULT}
            for block in reply.content
            if block.type == "tool_use"
        ]
        return [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]


def openai_client(node: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{node}/openai/v1", api_key="unused", max_retries=0)


class Chat:
    def __init__(self, node: str) -> None:
        self.api = openai_client(node).chat.completions

    def ask(self, model: str, history: list[Any], streamed: bool) -> Any:
        request: dict[str, Any] = {
            "model": model,
            "messages": history,
            "reasoning_effort": "low",
            "tools": [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}],
        }
        if not streamed:
            return self.api.create(**request)
        request["stream_options"] = {"include_usage": True}
        with self.api.stream(**request) as stream:
            return stream.get_final_completion()

    def follow(self, reply: Any) -> list[Any]:
        message = reply.choices[0].message
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": RESULT}
            for call in message.tool_calls
        ]
        return [message, *results]


class Responses:
    def __init__(self, node: str) -> None:
        self.api = openai_client(node).responses

    def ask(self, model: str, history: list[Any], streamed: bool) -> Any:
        request: dict[str, Any] = {
            "model": model,
            "input": history,
            "store": False,
            "reasoning": {"effort": "low", "summary": "auto"},
            "include": ["reasoning.encrypted_content"],
            "tools": [{"type": "function", **TOOL, "parameters": SCHEMA}],
        }
        if not streamed:
            return self.api.create(**request)
        with self.api.stream(**request) as stream:
            return stream.get_final_response()

    def follow(self, reply: Any) -> list[Any]:
        results = [
            {"type": "function_call_output", "call_id": item.call_id, "output": RESULT}
            for item in reply.output
            if item.type == "function_call"
        ]
        return [*reply.output, *results]


def main(node: str, *models: str) -> None:
    apis: dict[str, Messages | Chat | Responses] = {
        "messages": Messages(node),
        "chat": Chat(node),
        "responses": Responses(node),
    }
    for name, api in apis.items():
        for model in models:
            for streamed in (False, True):
                line: dict[str, Any] = {"api": name, "model": model}
                try:
                    first = api.ask(model, [TASK], streamed)
                    second = api.ask(model, [TASK, *api.follow(first)], streamed)
                    line["replies"] = [
                        reply.to_dict(warnings=False) for reply in (first, second)
                    ]
                except (anthropic.APIError, openai.APIError) as error:
                    line["error"] = str(error)
                print(json.dumps(line))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
