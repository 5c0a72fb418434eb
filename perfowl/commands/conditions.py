"""`perfowl conditions`: the states that a phone can be put in."""

from perfowl.commands import options


def conditions(
    udid: options.Udid = None,
    tunneld: options.Tunneld = None,
    virtual: options.Virtual = None,
    json: options.Json = False,
) -> None:
    """List a phone's slow-network, thermal and other conditions, for --condition."""
    import trio

    from perfowl.commands.running import setting_for
    from perfowl.protocol import commands
    from perfowl.protocol.device import Condition
    from perfowl.supervisor.controller import Setting, open_controller
    from perfowl.terminal.output import print_json, print_table

    select = options.selection(udid, tunneld, virtual=virtual is not None)

    async def ask(setting: Setting) -> list[Condition]:
        async with open_controller(setting, lambda _: None) as controller:
            await controller.ask(select)
            return (await controller.ask(commands.ListConditions())).conditions or []

    with setting_for(virtual) as setting:
        found = trio.run(ask, setting)
    if json:
        print_json(found)
    else:
        print_table(("Condition", "Group", "Name"), [(c.id, c.group, c.name) for c in found])
