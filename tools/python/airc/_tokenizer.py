"""Assembles a checkpoint's tokenizer from its files, to give the same tokens as transformers' AutoTokenizer."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from tokenizers import AddedToken, Tokenizer, processors

from airc._command import Error
from airc._text_files import read_config
from airc._tokenizer_classes import CLASSES, GENERIC, Json, TokenizerClass, class_name
from airc._tokenizer_file import TokenizerFile

Token: TypeAlias = "str | AddedToken"

# Tokens that the vocabulary lacks are numbered in this order.
ROLES = ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"]
TOKEN_OPTIONS = ["single_word", "lstrip", "rstrip", "normalized", "special"]


def as_token(value: object, **forced: bool) -> Token:
    if isinstance(value, str | AddedToken):
        return value
    if not isinstance(value, dict) or not isinstance(value.get("content"), str):
        raise ValueError(f"a token must be a string, or an object with a content, not {json.dumps(value)[:80]}")
    return AddedToken(value["content"], **{key: value[key] for key in TOKEN_OPTIONS if key in value} | forced)


class DeclaredTokens:
    """A checkpoint's added and special tokens. Each generation of transformers had its own place for them."""

    def __init__(self, folder: Path, config: Json, serialized: Json, defaults: Mapping[str, str | None]) -> None:
        settings = dict(config)
        if "additional_special_tokens" in settings and not settings.get("extra_special_tokens"):
            settings["extra_special_tokens"] = settings.pop("additional_special_tokens")
        # Roles of the model's own, such as image_token, which special_tokens_map.json cannot override.
        custom = [key for key in config if key.endswith("_token") and key not in ROLES and isinstance(config[key], str)]
        own = {key: settings.pop(key) for key in custom} | self._take_named_extras(settings)
        own = own or dict(settings.get("model_specific_special_tokens") or {})

        # The older files count only in a checkpoint from before added_tokens_decoder, and then they win.
        if "added_tokens_decoder" in config:
            listed = [(int(number), as_token(token)) for number, token in config["added_tokens_decoder"].items()]
        else:
            self._merge_map(settings, read_config(folder / "special_tokens_map.json"))
            own |= self._take_named_extras(settings)
            listed = self._read_added_tokens(folder / "added_tokens.json", settings)
            listed += [(token["id"], as_token(token)) for token in serialized.get("added_tokens", [])]
        self.added = [token for _, token in sorted(dict(listed).items())]

        # A role's token has the options with which it is listed.
        by_text = {str(token): token for _, token in listed}
        for role in ROLES:
            if settings.get(role) is not None:
                settings[role] = by_text.get(str(as_token(settings[role])), settings[role])
        settings = {**defaults, **settings}
        if padding := serialized.get("padding"):
            settings.setdefault("pad_token", padding["pad_token"])
        found = {key: value for key, value in settings.items() if key.endswith("_token") and self._is_token(value)}
        named = {role: settings.get(role) for role in ROLES} | found | own
        self.named = {role: as_token(token) for role, token in named.items() if token is not None}
        extra = settings.get("extra_special_tokens", settings.get("additional_special_tokens"))
        if not isinstance(extra, list | None):
            raise ValueError("extra_special_tokens must be a list or an object")
        self.extra = [as_token(token) for token in extra or []]

    @staticmethod
    def _is_token(value: object) -> bool:
        return isinstance(value, str | AddedToken) or (isinstance(value, dict) and value.get("__type") == "AddedToken")

    @staticmethod
    def _take_named_extras(settings: Json) -> Json:
        return settings.pop("extra_special_tokens") if isinstance(settings.get("extra_special_tokens"), dict) else {}

    @staticmethod
    def _merge_map(settings: Json, tokens_map: Json) -> None:
        for key, value in tokens_map.items():
            if key.endswith("_token") and isinstance(value, dict):
                settings[key] = as_token(value, special=True)
            elif key.endswith("_special_tokens") and isinstance(value, list):
                earlier = settings.get(key) if key == "extra_special_tokens" else None
                settings[key] = [*(earlier or []), *(as_token(token, special=True) for token in value)]
            else:
                settings[key] = value

    @staticmethod
    def _read_added_tokens(file: Path, settings: Json) -> list[tuple[int, Token]]:
        declared = [*(settings.get(role) for role in ROLES), *(settings.get("extra_special_tokens") or [])]
        # transformers overlooks those that tokenizer_config.json gives as objects.
        special = {str(token) for token in declared if token}
        return [
            (int(number), AddedToken(text, normalized=text not in special, special=text in special))
            for text, number in read_config(file).items()
        ]

    def add_to(self, tokenizer: Tokenizer) -> None:
        """A token that is not in the vocabulary takes the next free number, whatever number the files give it."""
        new = list(self.added)
        known = {str(token) for token in [*tokenizer.get_added_tokens_decoder().values(), *new]}
        for token in [*self.named.values(), *self.extra]:
            if str(token) not in known and token not in new:
                new.append(token)
        named = {str(token) for token in self.named.values()}
        for token in new:
            if isinstance(token, AddedToken) and str(token) in named:
                token.special = True
        tokenizer.add_tokens([AddedToken(token, special=True) if isinstance(token, str) else token for token in new])


def finish(tokenizer: Tokenizer, kind: TokenizerClass, tokens: DeclaredTokens) -> None:
    if kind.resets_special_tokens:
        tokenizer.add_tokens(
            [AddedToken(str(token), special=True) for token in [*tokens.named.values(), *tokens.extra]]
        )
    if kind.framing != "file":
        first = [str(tokens.named["bos_token"])] if kind.framing == "bos" and "bos_token" in tokens.named else []
        numbered = [(token, tokenizer.token_to_id(token)) for token in first]
        tokenizer.post_processor = processors.TemplateProcessing([*first, "$A"], special_tokens=numbered)


def warn_of_ignored(folder: Path, config: Json, name: str, is_bpe: bool) -> None:
    cleans_bpe = config.get("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output")
    keys = ["fast_tokenizer_files", "fix_mistral_regex", "sanitize_control_tokens"]
    keys += ["clean_up_tokenization_spaces"] if cleans_bpe or not is_bpe else []
    ignored = [key for key in keys if config.get(key)]
    if name != GENERIC and name not in CLASSES:
        ignored.append(f"the tokenizer_class {name!r}")
    if ignored:
        message = f"{folder}: airc ignores {', '.join(ignored)}, so its text and tokens can differ from transformers'"
        warnings.warn(message, stacklevel=5)


def load_tokenizer(folder: Path, config: Json) -> tuple[Tokenizer, dict[str, str]]:
    """`config` is tokenizer_config.json. Also returns the special tokens by role, such as "eos_token"."""
    file = folder / "tokenizer.json"
    if not file.exists():
        raise Error(
            f"{folder}: there is no tokenizer.json; save_pretrained writes one, or `tokenizer` names a folder with one"
        )
    stored = TokenizerFile(file)
    serialized = stored.head
    is_byte_level = '"ByteLevel"' in json.dumps(serialized)
    name = class_name(read_config(folder / "config.json"), config, is_byte_level)
    kind = CLASSES.get(name)
    try:
        tokens = DeclaredTokens(folder, config, serialized, kind.defaults if kind else {})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Error(f"{folder}: the added or special tokens of the tokenizer's files are malformed: {error}") from error
    try:
        pipeline = kind.pipeline(config | {"unk_token": tokens.named.get("unk_token")}) if kind else None
        tokenizer = stored.as_it_is() if pipeline is None else stored.with_pipeline(pipeline)
    except Exception as error:  # tokenizers raises nothing narrower.
        raise Error(f"{file}: it is not a valid tokenizer: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokens.add_to(tokenizer)
    if kind:
        finish(tokenizer, kind, tokens)
    tokenizer.encode_special_tokens = bool(config.get("split_special_tokens"))
    warn_of_ignored(folder, config, name, type(tokenizer.model).__name__ == "BPE")
    return tokenizer, {role: str(token) for role, token in tokens.named.items()}
