"""The sampling that makers use in a model card and leave out of its files, for models with no family here."""

from collections.abc import Mapping

from turnrail.formats.description import Signs

_CARDS = (
    # Granite 4.0's examples are greedy. At a temperature of 1, the 350M model garbles even short values.
    (Signs(model_type="granitemoehybrid", without=("think",)), {"temperature": 0.0}),
)


def card_sampling(model_type: str, template: str) -> Mapping[str, float]:
    return next((sampling for signs, sampling in _CARDS if signs.fit(model_type, template)), {})
