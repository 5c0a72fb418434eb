"""`perfowl devices`: the attached phones, and whether each can be used."""

from perfowl.commands import options


def devices(virtual: options.Virtual = None, json: options.Json = False) -> None:
    """List the attached phones."""
    from perfowl.commands.asking import ask_phones
    from perfowl.protocol.errors import no_phone
    from perfowl.terminal.output import print_json, print_table

    with options.maybe_virtual(virtual) as phone:
        from perfowl.actors.link.survey import survey

        found = ask_phones(survey, phone)
    if json:
        print_json(found)
    elif found:
        print_table(
            ("UDID", "Name", "Model", "iOS", "Origin", "State"),
            [
                (f.udid, f.name, f.model, f.ios, f.origin, f.problem.reason if f.problem else "ready")
                for f in found
            ],
            notes=[f"{f.udid}: {f.problem.sentence}" for f in found if f.problem],
        )
    if not found:
        raise no_phone()
