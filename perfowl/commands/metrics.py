"""`perfowl metrics`: the registry."""

from perfowl.commands import options


def metrics(json: options.Json = False) -> None:
    """List every metric that Perfowl records."""
    from perfowl.protocol.registry import METRICS
    from perfowl.terminal.output import print_json, print_table

    if json:
        print_json(METRICS)
    else:
        print_table(
            ("Metric", "Unit", "Scope", "Source"), [(m.id, m.unit, m.scope, m.source) for m in METRICS]
        )
