"""What a call costs: by the price in wf.yaml, else as its provider says, else by the table of genai-prices."""

from __future__ import annotations

import functools
import re
import threading
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from wf_resources.providers.base import Observer, Price, ProviderSettings, Reply

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Nobody else can host these, so an unknown address is a proxy. An open model there may well be free.
_MAKERS = {
    "openai": r"gpt-(?!oss)|o\d(-|$)|text-embedding-(3|ada)",
    "anthropic": r"claude-",
    "google": r"gemini-",
}
_SEARCH_USD = 0.01
"""What OpenAI and Anthropic both ask, for a model that the table lacks."""
_loading = threading.Lock()


class Pricing:
    """Of one model at one address. `model` and `price` are an agent's own, if it has them."""

    def __init__(self, settings: ProviderSettings, model: str | None, price: Price | None, address: str = "") -> None:
        is_providers_own = not (model and settings.model) or model == settings.model
        self._price = price or (settings.price if is_providers_own else None)
        self._is_passed_over = bool(settings.price) and not self._price
        self._model, self._address = model or settings.model or "", address
        self._is_loading = False

    @property
    def is_known(self) -> bool:
        return bool(self._price or self._listed)

    def get_ready(self) -> None:
        """The table takes a while to load, so that goes on while the first call is under way."""
        if not (self._price or self._is_loading):
            self._is_loading = True
            if _may_be_listed(self._model, self._address):
                threading.Thread(target=_look_up, args=(self._model, self._address), daemon=True).start()

    def cost(self, reply: Reply, observer: Observer | None = None, *, in_batch: bool = False) -> float | None:
        """None if nobody knows."""
        cached = min(reply.cached_tokens, reply.input_tokens)
        written = min(reply.cache_write_tokens, reply.input_tokens - cached)
        # A batch halves the price of tokens alone.
        share, searches = 0.5 if in_batch else 1, reply.billing.get("web_searches", 0)
        if self._price:
            tokens = self._price.of(reply.input_tokens, reply.output_tokens, cached, written)
            return share * tokens + self._searches_cost(searches)
        if reply.cost_usd is not None:
            return reply.cost_usd
        if self._listed:
            from genai_prices import Usage

            usage = Usage(
                input_tokens=reply.input_tokens,
                output_tokens=reply.output_tokens,
                cache_read_tokens=cached,
                cache_write_tokens=written,
                cache_write_1h_tokens=min(reply.billing.get("cache_write_1h_tokens", 0), written),
            )
            prices = self._listed.get_prices(datetime.now(UTC), None if in_batch else reply.billing)
            return share * float(prices.calc_price(usage)["total_price"]) + self._searches_cost(searches)
        if self._is_passed_over and observer:
            observer.warn(
                f'The cost of model "{self._model}" is not counted: its provider\'s `price` is for another model. '
                "Give the agent a `price` in wf.yaml."
            )
        return None

    def _searches_cost(self, count: int) -> float:
        if not count:
            return 0
        from genai_prices import Usage

        prices = self._listed and self._listed.get_prices(datetime.now(UTC))
        return float((prices and prices.calc_price(Usage(web_searches=count))["total_price"]) or count * _SEARCH_USD)

    @functools.cached_property
    def _listed(self) -> ModelInfo | None:
        return _look_up(self._model, self._address) if _may_be_listed(self._model, self._address) else None


def _maker(model: str) -> str | None:
    return next((maker for maker, names in _MAKERS.items() if re.match(names, model)), None)


def _may_be_listed(model: str, address: str) -> bool:
    return bool(model) and (address.startswith("https://") or _maker(model) is not None)


@functools.cache
def _look_up(model: str, address: str) -> ModelInfo | None:
    with _loading:
        from genai_prices.data_snapshot import get_snapshot

        for maker, url in ((None, address), (_maker(model), None)):
            try:
                if maker or url:
                    return get_snapshot().find_provider_model(model.removeprefix("models/"), None, maker, url)[1]
            except LookupError:
                continue
    return None
