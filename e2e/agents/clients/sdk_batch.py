"""Sends a batch with Anthropic's SDK, waits for its end, and prints each result.

Usage: sdk_batch.py BASE_URL KEY MODEL

The SDK fetches the results from the address that the batch names, and sends its key
there.
"""

import sys
import time

import anthropic
from anthropic.types import TextBlock


def main(base_url: str, key: str, model: str) -> None:
    client = anthropic.Anthropic(base_url=base_url, api_key=key, max_retries=0)
    batches = client.messages.batches
    batch = batches.create(
        requests=[
            {
                "custom_id": name,
                "params": {
                    "model": model,
                    "max_tokens": 50,
                    "messages": [{"role": "user", "content": name}],
                },
            }
            for name in ("first", "second")
        ]
    )
    while batch.processing_status != "ended":
        time.sleep(0.02)
        batch = batches.retrieve(batch.id)
    for line in batches.results(batch.id):
        result = line.result
        block = result.message.content[0] if result.type == "succeeded" else None
        text = block.text if isinstance(block, TextBlock) else result.type
        print(line.custom_id, text)


if __name__ == "__main__":
    main(*sys.argv[1:])
