"""`perfowl verify`: the independent audit of a saved session."""

from perfowl.commands import options


def verify(folder: options.SessionFolder, json: options.Json = False) -> None:
    """Reread every byte of a session, replay its raw log, and compare the result with its report."""
    from perfowl import verification
    from perfowl.terminal.output import print_json, progress_bar
    from perfowl.terminal.text import size

    with progress_bar("Replaying") as progress:
        result = verification.verify(folder, progress)
    if json:
        print_json(result)
        return
    print(f"{result.integrity_mode}: {result.file_count} files ({size(result.byte_count)}) match the seal.")
    if result.integrity_mode == verification.REPLAYED:
        print(
            f"A replay of its {result.record_count:,} records gives the same {result.data_completeness} report."
        )
    else:
        print("The replay was not compared, since the session was made with other algorithm versions.")
