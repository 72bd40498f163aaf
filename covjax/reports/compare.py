"""The report of `covjax compare`."""

from covjax.analyses.compare import Comparison
from covjax.options import option
from covjax.reports import networks, verdicts
from covjax.reports.report import Report


def report(found: Comparison, power: bool = False) -> Report:
    verdict, fitted = found.verdict, found.networks
    reference, other = verdict.group_labels
    subject = found.target
    if found.prepared.sample.times is not None:
        subject += " at the last time" if found.over == "last" else " over time"
    result = Report(
        title=f"{other} against {reference}: {found.target} in {found.prepared.table.name}",
        findings=verdicts.findings(verdict, subject),
        table=verdicts.group_table(verdict, found.exposure),
        summary=found.summary(),
        sections=[verdicts.section(verdict, subject, power, found.exposure)],
        model=found.model,
        notes=_notes(found),
        files={"intervals.csv": verdicts.interval_table(verdict)},
    )
    if power:
        result.summary["power"] = verdict.power().to_dict("list")
        result.files = {**result.files, "power.csv": verdict.power()}
        result.findings = [*result.findings, verdicts.power_finding(verdict)]
    if fitted:
        result.findings = [*result.findings, networks.error_finding(fitted)]
        result.sections = [*result.sections, networks.section(fitted, networks.error_table(fitted))]
        result.files = {**result.files, **networks.files(fitted)}
        result.notes = [*result.notes, *networks.notes(fitted)]
    return result


def _notes(found: Comparison) -> list[str]:
    prepared = found.prepared
    counts = {
        "Zeros, counted as half the smallest positive value at their time": prepared.zeros,
        "Units with no row at the last time, left out of the effect": found.units_not_at_end,
    }
    notes = prepared.usage.notes()
    notes += [f"{what}: {count:,}." for what, count in counts.items() if count]
    if prepared.zeros:
        notes.append(f"{option('ratio', True)} takes zeros as they are.")
    if prepared.cluster:
        notes.append(
            f"Each {prepared.cluster} lies within one group, so the interval allows for what its "
            f"units share. {option('block')} names another column."
        )
    return notes
