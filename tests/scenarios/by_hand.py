"""Hand-made traffic, with which a scenario shows that its fault can be met."""

from batchlens.records import Request

JSON = {"response_format": {"type": "json_schema", "json_schema": {"name": "reply"}}}
TOOLS = {"tools": [{"type": "function", "function": {"name": "look_up"}}]}
PICTURE = {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]}


def crowd(count, tokens=0, opening=0, max_tokens=48, fields=None, **timing):
    """Requests that share an `opening`, and then have about so many `tokens` of their own."""
    prompts = [f"{_filler(opening)}{chr(ord('A') + index)}{_filler(tokens)}" for index in range(count)]
    return [Request(prompt=prompt, max_tokens=max_tokens, fields=fields, **timing) for prompt in prompts]


def served(count):
    """Short requests, which only add to the server's age."""
    return crowd(count, max_tokens=1)


def _filler(tokens):
    return "." * -(-tokens * 9 // 2)
