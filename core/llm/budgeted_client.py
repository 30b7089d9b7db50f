"""Call the language model within the daily budget, and store its results."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from unspool.core.common.dates import get_now_ms
from unspool.core.errors import OverBudget
from unspool.core.llm.client import LlmClient
from unspool.core.model.llm import DailySpend, LlmRecord
from unspool.core.model.thread import Thread
from unspool.core.sessions.stores import Stores
lazy from unspool.core.llm.thread_reader import ThreadReader
lazy from unspool.core.pricing.inputs import get_price_inputs
lazy from unspool.core.pricing.lookup import resolve_rates
lazy from unspool.core.pricing.rates import STANDARD_SPEED, Rate


class BudgetedClient:
    """An `LlmClient` that records the cost of each call and stops at the daily budget."""

    def __init__(self, stores: Stores, reader: ThreadReader, *, force: bool) -> None:
        """`force` overrides the daily budget and the cooldown."""
        self.stores = stores
        self.annotations = stores.annotations
        self.reader = reader
        self.force = force
        self.model = LlmClient(stores.settings.model)
        self.call_count = 0

    def request_completion[Reply: Struct](
        self, instructions: str, prompt_input: str, reply_type: type[Reply]
    ) -> Reply:
        """Check the budget, call `LlmClient.request_completion`, and record the usage."""
        self.check_daily_budget()
        return self.model.request_completion(
            instructions, prompt_input, reply_type, on_usage=self._add_usage
        )

    def store_record(self, record: LlmRecord, source_threads: list[Thread]) -> None:
        """Store `record`, unless one of `source_threads` was forgotten during the model call."""
        log_names = [log for thread in source_threads for log in thread.logs]
        self.annotations.save_llm_records([record], unless_forgotten=log_names)

    def check_daily_budget(self) -> None:
        """Raise `OverBudget` if today's spend has reached a daily limit, unless `force` is set."""
        if self.force:
            return
        spend = self.annotations.get_spend_today()
        setting = self.model.setting
        if spend.cost_usd >= setting.daily_budget_usd and any(rate.output for rate in self._rates):
            raise OverBudget(
                f"cannot call the model: today's cost is ${spend.cost_usd:.2f} and "
                f"`daily_budget_usd` is {setting.daily_budget_usd:g}; use --force to override"
            )
        if spend.unpriced_tokens >= setting.daily_unpriced_tokens and self._is_unpriced:
            raise OverBudget(
                f"cannot call the model: today's usage is {spend.unpriced_tokens:,} tokens and "
                f"`daily_unpriced_tokens` is {setting.daily_unpriced_tokens:,}; "
                "use --force to override"
            )

    @cached_property
    def _rates(self) -> list[Rate]:
        store = self.stores.store
        model_name = self.model.model_name
        price_inputs = get_price_inputs(store, self.stores.settings)
        rates = resolve_rates(store, price_inputs, [model_name])[model_name]
        return [rate for rate in rates if rate.speed == STANDARD_SPEED]

    @property
    def _is_unpriced(self) -> bool:
        """Whether calls may cost an unknown amount. A local model without a price is free."""
        return not self._rates and not self.model.is_local

    def _add_usage(self, input_tokens: int, output_tokens: int) -> None:
        """Add one call to today's stored spend."""
        now_ms = get_now_ms()
        rate = next((rate for rate in self._rates if rate.applies_to(now_ms, input_tokens)), None)
        cost_usd = (input_tokens * rate.input + output_tokens * rate.output) / 1e6 if rate else 0
        unpriced_tokens = input_tokens + output_tokens if self._is_unpriced else 0

        def add_call(spend: DailySpend) -> DailySpend:
            return replace(
                spend,
                calls=spend.calls + 1,
                cost_usd=spend.cost_usd + cost_usd,
                unpriced_tokens=spend.unpriced_tokens + unpriced_tokens,
            )

        self.call_count += 1
        today = self.annotations.get_spend_today().id
        self.annotations.update_llm_record(DailySpend(id=today), add_call)
