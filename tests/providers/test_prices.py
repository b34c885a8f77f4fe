import pytest

from tests.support.asking import Watcher
from wf_resources.providers.base import Price, ProviderSettings, Reply
from wf_resources.providers.prices import Pricing

MILLION = {"input": 1e6, "output": 2e6}


def cost(model=None, price=None, reported=None, address="http://localhost/v1", observer=None, **settings):
    reply = Reply("", 1000, 100, reported, cached_tokens=600, cache_write_tokens=300)
    pricing = Pricing(ProviderSettings(type="openai", **settings), model, price and Price(**price), address)
    return pricing.cost(reply, observer)


@pytest.fixture
def haiku():
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=600, cache_write_tokens=300)
    return float(calc_price(usage, "claude-haiku-5-5", provider_id="anthropic").total_price)


def test_cached_and_written_tokens_have_prices_of_their_own():
    assert cost(price=MILLION) == 1200
    assert cost(price={**MILLION, "cached_input": 0, "cache_write": 2e6}) == 100 + 600 + 200


def test_a_given_price_comes_first_then_the_servers_cost_then_the_table(haiku):
    assert cost("claude-haiku-5-5", MILLION, reported=7) == 1200
    assert cost("claude-haiku-5-5", reported=7) == 7
    assert cost("claude-haiku-5-5") == cost("claude-haiku-5-5", address="https://api.anthropic.com") == haiku > 0


def test_an_open_model_has_a_price_only_at_a_known_address():
    assert cost("deepseek-chat") is None and cost("deepseek-chat", address="https://api.deepseek.com") > 0


def test_an_agents_own_model_does_not_get_its_providers_price(haiku):
    settings, watcher = ProviderSettings(type="openai", model="small", price=MILLION), Watcher()
    reply = Reply("", 1000, 100, cached_tokens=600, cache_write_tokens=300)
    costs = [
        Pricing(settings, model, None).cost(reply, watcher) for model in (None, "small", "claude-haiku-5-5", "big")
    ]
    assert costs == [1200, 1200, haiku, None]
    assert len(watcher.warnings) == 1 and '"big" is not counted' in watcher.warnings.pop()


def test_a_tier_sets_the_price_of_tokens_and_a_batch_halves_nothing_else():
    pricing = Pricing(ProviderSettings(type="openai", model="gpt-6-sol"), None, None)

    def paid(in_batch=False, **billing):
        return pricing.cost(Reply("", 1000, 100, billing=billing), in_batch=in_batch)

    assert paid(service_tier="flex") < paid(service_tier="default") == paid() < paid(service_tier="priority")
    assert paid(in_batch=True, web_searches=2) == pytest.approx(paid() / 2 + 0.02)
