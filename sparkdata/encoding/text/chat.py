"""Chats to ids through the tokenizer's template, and which of the ids are the assistant's.

A chat is rendered twice: as it is, and with a mark at the end of each message. If the two differ
only in the marks, these tell where the template put each message, whatever the messages say.
An assistant's turn reaches from the header before its mark to the token that ends it.
"""

import itertools
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_text
from sparkdata.encoding.cells.problems import Problems, report_failures
from sparkdata.encoding.text.tokenizer import Tokenizer
from sparkdata.errors import UsageError
from sparkdata.model.arrays import NdArray

_Chat: TypeAlias = list[dict[str, Any]]
_Span: TypeAlias = tuple[int, int]

_ROLES = ("system", "user", "assistant", "tool", "developer", "function")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_MARK = "\ufdd0{}\ufdd1"  # Unicode keeps these two for a program's own use.
_MARKS = re.compile(_MARK.format(r"(\d+)"))
_PROBE = [
    {"role": role, "content": f"Probe {name}"}
    for role, name in zip(["user", "assistant"] * 2, ["one", "two", "three", "four"], strict=True)
]
_REMEDY = "Set the tokenizer's chat_template, or render the text yourself and use sd.Tokens."


class _Template(NamedTuple):
    tokenizer: Any
    headers: list[str]  # what stands before an assistant's turn; the first that is found counts
    end: re.Pattern[str]  # what ends one


def holds_chats(kind: pa.DataType) -> bool:
    """Lists of messages, or text that holds them as JSON."""
    item = getattr(kind, "value_type", kind)
    return is_text(item) or pa.types.is_struct(item) or pa.types.is_map(item) or item == pa.null()


def check_template(tokenizer: Any) -> None:
    """Refuses a tokenizer in whose chats the assistant's turns cannot be found."""
    _template_of(tokenizer)


def encode_chats(
    tokenizer: Tokenizer, array: pa.Array, problems: Problems
) -> tuple[NdArray, NdArray, NdArray]:
    """All ids, each chat's length, and which ids are learned. A bad chat is reported, and empty."""
    template = _template_of(library := tokenizer.library)
    texts, spans, reasons = [""] * len(array), {}, {}
    for row, value in enumerate(array.cast(pa.large_binary()) if is_text(array.type) else array):
        try:
            texts[row], spans[row] = _find_turns(template, _chat_of(value.as_py(), library))
        except ValueError as error:
            reasons[row] = str(error)
    report_failures(problems, reasons)
    ids, learned = [np.zeros(0, np.int32)], [np.zeros(0, bool)]
    lengths = np.zeros(len(array), np.int64)
    for (row, start, text, skipped), encoding in tokenizer.encodings(texts, with_offsets=True):
        own = np.zeros(len(encoding), bool)
        for first, last in spans.get(row, ()):
            if first < start + len(text) and start < last:
                own[_tokens_in(encoding, (first - start, last - start))] = True
        ids.append(np.array(encoding.ids[skipped:], np.int32))
        learned.append(own[skipped:])
        lengths[row] += len(encoding) - skipped
    return np.concatenate(ids), lengths, np.concatenate(learned)


def _tokens_in(encoding: Any, span: _Span) -> slice:
    """Also those that lie partly in it, as " Yes" does after "Assistant: "."""
    tokens, place = range(len(encoding)), encoding.token_to_chars
    return slice(
        bisect_right(tokens, span[0], key=lambda token: place(token)[1]),
        bisect_left(tokens, span[1], key=lambda token: place(token)[0]),
    )


def _chat_of(value: Any, tokenizer: Any) -> _Chat:
    if isinstance(value, bytes):
        with suppress(ValueError, RecursionError):
            value = value.decode()
            value = json.loads(value)
    if not isinstance(value, list):
        raise ValueError(f"expected a list of messages, found {_shown(value)}.")
    chat = []
    for index, message in enumerate(value):
        try:
            chat.append(_message_of(message, tokenizer))
        except ValueError as error:
            raise ValueError(f"message {index}: {error}") from None
    if not any(map(_is_learned, chat)):
        raise ValueError('expected something to learn, found no turn with the role "assistant".')
    return chat


def _message_of(value: Any, tokenizer: Any) -> dict[str, Any]:
    if isinstance(value, list) and all(isinstance(item, tuple) for item in value):  # a map
        value = dict(value)
    message = _without_nulls(value) if isinstance(value, dict) else {}
    if "role" not in message and isinstance(speaker := message.pop("from", None), str):
        message["role"] = _SHAREGPT_ROLES.get(speaker, speaker)
        message["content"] = message.pop("value", message.get("content"))
    if not isinstance(role := message.get("role"), str):
        raise ValueError(f'expected an object with "role" and "content", found {_shown(value)}.')
    # A template may know further roles. Gemma's "model" is the assistant, and would go unlearned.
    if role not in _ROLES and (
        role == "model"
        or not re.search(f"""(['"]){re.escape(role)}\\1""", tokenizer.get_chat_template())
    ):
        raise ValueError(
            f'expected the role "system", "user", "assistant" or "tool", found {_shown(role)}.'
        )
    content = message.get("content", "" if message.get("tool_calls") else None)
    if isinstance(content, list):
        with suppress(TypeError, KeyError):
            content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise ValueError(f'expected text as "content", found {_shown(content)}.')
    return {**message, "content": content}


def _without_nulls(value: Any) -> Any:
    """A struct has every key of its column, while templates ask whether a key is there."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _is_learned(message: dict[str, Any]) -> bool:
    """OpenAI's files give the weight 0 to a turn that is only context."""
    return message["role"] == "assistant" and message.get("weight") != 0


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 100 else f"{text[:100]}..."


def _render(tokenizer: Any, chat: _Chat, prompts: bool = False) -> str:
    try:
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=prompts)
        text.encode()  # JSON can hold half of a surrogate pair, which would fail the whole batch.
    except ImportError:
        raise
    except Exception as error:  # A template is a program, and can raise anything.
        raise ValueError(f"the chat template failed: {str(error).rstrip('.')}.") from None
    return str(text)


def _template_of(tokenizer: Any) -> _Template:
    """Learns the header and the end from a chat whose words are known."""
    name = f'the tokenizer "{tokenizer.name_or_path}"' if tokenizer.name_or_path else "a tokenizer"
    if not tokenizer.chat_template:
        raise UsageError(f"Expected {name} to have a chat template, found none. {_REMEDY}")
    try:
        words = re.compile("|".join(message["content"] for message in _PROBE))
        text = _render(tokenizer, _PROBE)
        if words.findall(text) != [message["content"] for message in _PROBE]:
            raise ValueError(f"expected each message once, in order, found {_shown(text)}.")
        _, before, after, _, last = words.split(text)
        plain = words.split(_render(tokenizer, _PROBE[:1]))[-1]
        prompt = words.split(_render(tokenizer, _PROBE[:1], prompts=True))[-1]
        template = _Template(
            tokenizer, _headers(before, plain, prompt), _end(tokenizer, after, last)
        )
        _find_turns(template, _PROBE)
    except ValueError as error:
        raise UsageError(
            f"Cannot find the assistant's turns in the chat template of {name}: {error} {_REMEDY}"
        ) from None
    return template


def _headers(before: str, plain: str, prompt: str) -> list[str]:
    """The generation prompt, since the model writes what follows it. Or else all that is `before`.

    Each is what follows a user's words: up to the answer, to the end, and to the end of a prompt.
    """
    shared, start = before[: _common_length(before, prompt)], _common_length(plain, prompt)
    agree = shared[start:].strip() and shared in (before, prompt)
    # A prompt that opens the model's reasoning stands only before turns that have some,
    # and one that closes it only before those that have none.
    headers = [shared[start:]] if agree else [before.rstrip(" "), prompt[start:]]
    headers += re.findall(r"^(.*?)</?think>", headers[0], re.DOTALL)
    return [header for header in headers if header.strip()]


def _end(tokenizer: Any, after: str, last: str) -> re.Pattern[str]:
    """From what follows an earlier answer, up to the user's words, and what follows the last."""
    added = [token for token in tokenizer.get_added_vocab() if token.strip()]
    special = sorted((token for token in added if token in after + last), key=len, reverse=True)
    pieces = re.compile("|".join([*map(re.escape, special), "."]), re.DOTALL)
    earlier, final = pieces.findall(after), pieces.findall(last)
    shared = earlier[: _common_length(earlier, final)]
    if tokenizer.eos_token in shared:
        ends = [tokenizer.eos_token]
    elif tokens := [piece for piece in shared if piece in special]:
        ends = tokens[:1]
    elif earlier and final and {earlier[0], final[0]} <= set(special):
        ends = [earlier[0], final[0]]
    elif text := "".join(shared):  # Plain text ends a turn, and perhaps a token the whole chat.
        ends = [last.rstrip() or last, text.rstrip() or text]
    else:
        raise ValueError(
            f"expected a token that ends each answer, found {_shown(after)} after one, "
            f"and {_shown(last)} after the last."
        )
    return re.compile("|".join(map(re.escape, ends)))


def _common_length(one: Sequence[str], other: Sequence[str]) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, one, other))))


def _marked(chat: _Chat) -> _Chat:
    """Marks stand inside the white space, which templates trim, and in the names of tool calls."""
    marked, roles = [], [message["role"] for message in chat]
    for index, message in enumerate(chat):
        mark, content, changed = _MARK.format(index), message["content"], dict(message)
        words, calls = content.rstrip(), message.get("tool_calls")
        if message["role"] == "assistant":
            if words or not calls:
                changed["content"] = words + mark + content[len(words) :]
            if calls:
                changed["tool_calls"] = _with_marked_names(calls, mark)
        # Only a turn's neighbours bound it. Templates edit others, such as a system prompt.
        elif words and "assistant" in roles[max(index - 1, 0) : index + 2]:
            changed["content"] = words + mark + content[len(words) :]
        marked.append(changed)
    return marked


def _with_marked_names(value: Any, mark: str) -> Any:
    if isinstance(value, list):
        return [_with_marked_names(item, mark) for item in value]
    if isinstance(value, dict) and "function" in value:
        return {**value, "function": _with_marked_names(value["function"], mark)}
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        return {**value, "name": value["name"] + mark}
    return value


def _find_turns(template: _Template, chat: _Chat) -> tuple[str, list[_Span]]:
    """The chat's text, and the characters in it that are learned."""
    for _ in range(2):  # A template may write the date, which may change between two renderings.
        text = _render(template.tokenizer, chat)
        parts = _MARKS.split(_render(template.tokenizer, _marked(chat)))
        if "".join(parts[::2]) == text:
            break
    else:
        raise ValueError("the chat template rewrites these messages, so the turns cannot be found.")
    marks = zip(map(int, parts[1::2]), itertools.accumulate(map(len, parts[::2])), strict=False)
    places = [
        (index, [place for _, place in own])
        for index, own in itertools.groupby(marks, lambda mark: mark[0])
    ]
    turns = [index for index, message in enumerate(chat) if message["role"] == "assistant"]
    if (found := [index for index, _ in places if chat[index]["role"] == "assistant"]) != turns:
        index = next((turn for turn in turns if found.count(turn) != 1), turns[0])
        raise ValueError(f"message {index}: the chat template leaves it out, repeats or moves it.")
    spans, done = [], 0
    for (index, own), (_, later) in itertools.pairwise([*places, (0, [len(text)])]):
        earliest, done = done, own[-1]
        if chat[index]["role"] == "assistant":
            start = _start(template, text, chat[index], (earliest, own[0]))
            end = template.end.search(text, done, later[0])
            if start is None or not end or template.end.search(str(chat[index].get("tool_calls"))):
                raise ValueError(f"message {index}: cannot tell where this turn begins and ends.")
            done = end.end()
            spans += [(start, done)] if _is_learned(chat[index]) else []
    return text, spans


def _start(template: _Template, text: str, message: dict[str, Any], within: _Span) -> int | None:
    """After the header. Where the template writes none, as after a tool's result, at the words."""
    words = message["content"].strip()
    is_verbatim = bool(words) and text.endswith(words, *within)
    latest = within[1] - len(words) * is_verbatim
    for header in template.headers:
        if (found := text.find(header, within[0], latest)) >= 0:
            return found + len(header)
    return latest if is_verbatim else None
