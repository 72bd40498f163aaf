"""What a saved model may hold: each record's tag and stored fields, and its class of today.

Tags and stored fields are the format, and never change. The code is free to:

- A class that moves or is renamed changes only its `home`.
- An attribute that is renamed keeps its stored name, and is listed in `attributes`.
- A new field is appended, and its default must keep older models as they were.

Any other change needs a new format version and a migration, like that in `format_1.py`.
"""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any, NamedTuple


class RecordType(NamedTuple):
    """One kind of stored record.

    Attributes:
        home: the class within covjax, as "module:Class".
        fields: the stored names of its fields, with spaces between them.
        attributes: by stored name, the attributes that the class now calls something else.
    """

    home: str
    fields: str
    attributes: Mapping[str, str] = {}

    @property
    def cls(self) -> type:
        return pkgutil.resolve_name(f"covjax.{self.home}")

    def take_apart(self, record: Any) -> dict[str, Any]:
        """The record's values by their stored names."""
        stored = {self.attributes.get(name, name): name for name in self.fields.split()}
        if unlisted := attribute_names(self.cls) - stored.keys():
            raise TypeError(f"Add {sorted(unlisted)} to {self.home} in {__name__}.")
        return {name: getattr(record, attribute) for attribute, name in stored.items()}

    def build(self, values: Mapping[str, Any]) -> Any:
        return self.cls(**{self.attributes.get(name, name): one for name, one in values.items()})


_NETWORK = "module hyper params collections columns input_scaler target_scaler"

RECORDS = {
    # Flax modules. The names of their weights belong to the format too.
    "mlp": RecordType("models:MLP", "hidden activation outputs initializer"),
    "cnn": RecordType("models:CNN", "filters kernel hidden outputs"),
    "lstm": RecordType("models:LSTM", "hidden outputs"),
    "gru": RecordType("models:GRU", "hidden outputs"),
    "quantile network": RecordType("models:QuantileNetwork", "body levels hidden"),
    "experts": RecordType("models:Experts", "branches width sharpness gate"),
    "table network": RecordType(
        "models.tabular:TableNetwork", "ranked outputs width curves dropout"
    ),
    # Trained networks, and the steps around them.
    "network": RecordType("training:Network", _NETWORK),
    "fit": RecordType(
        "training:Fit",
        f"{_NETWORK} status epochs loss training_loss validation_loss test_predictions",
    ),
    "scaler": RecordType("scaling:Scaler", "center scale"),
    "expansion": RecordType("analyses.ensemble:Expansion", "floors knots"),
    "ensemble": RecordType(
        "analyses.ensemble:Ensemble", "fits expansion input_scaler target_scaler"
    ),
    # How a table's columns become inputs.
    "feature": RecordType("data.encoding:Feature", "column kind levels span"),
    "encoding": RecordType("data:Encoding", "features missing"),
    # The models of the analyses.
    "compare model": RecordType("analyses.compare:CompareModel", "encoding time log ensembles"),
    "branch model": RecordType(
        "analyses.branches:BranchModel",
        "encoding target unit scaler networks experts limits exposure",
    ),
    "limit": RecordType("analyses.branches.limits:Limit", "side value edge inner"),
    "simple experts": RecordType(
        "analyses.branches.terms:SimpleExperts", "terms weights scales gate"
    ),
    "search model": RecordType(
        "analyses.search:SearchModel", "encoding family params weights outcome intervals"
    ),
    "prediction intervals": RecordType(
        "analyses.search.intervals:PredictionIntervals", "kind knots below above widenings"
    ),
    "widening": RecordType("analyses.search.intervals:Widening", "column edges factors"),
    "outcome": RecordType("analyses.search.outcomes:Outcome", "kind labels"),
    "forecast model": RecordType(
        "analyses.forecast:ForecastModel",
        "name target time unit features totals step horizon networks factors fill_zeros "
        "blend method maximum",
    ),
    "forecast blend": RecordType("analyses.forecast.blend:Blend", "prior lessons"),
    "forecast lessons": RecordType(
        "analyses.forecast.lessons:Lessons", "slopes reach factors share"
    ),
    "risk model": RecordType(
        "analyses.risk:RiskModel",
        "questions age_edges threshold network chain exclusive population monotone shift",
    ),
    "own risk model": RecordType(
        "analyses.risk:OwnRiskModel", "blend event population threshold shift"
    ),
    # The models of the studies.
    "germany model": RecordType(
        "studies.germany:GermanyModel", "inputs targets start windowed ensembles"
    ),
    "vaccination model": RecordType("studies.vaccination:VaccinationModel", "goals"),
    "china model": RecordType("studies.china:ChinaModel", "cities scaler networks"),
}


def tag_of(value: Any) -> str | None:
    """The tag of a record, and None for anything else, such as a user's class of the same name."""
    for tag, kind in RECORDS.items():
        # The name is compared first, so that saving one model does not import every analysis.
        if kind.home.endswith(f":{type(value).__name__}") and kind.cls is type(value):
            return tag
    return None


def attribute_names(cls: type) -> set[str]:
    """The fields of a named tuple or a dataclass, without those that bind a Flax module."""
    import flax.linen as nn

    names = set(getattr(cls, "_fields", None) or (field.name for field in dataclasses.fields(cls)))
    return names - {"parent", "name"} if issubclass(cls, nn.Module) else names
