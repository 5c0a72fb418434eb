"""What the views do with a stream of events."""

import json
import queue
import subprocess
import sys

import msgspec

from perfowl.chaos.recorder import PATIENCE_S
from perfowl.protocol import events
from perfowl.rig.news import DeviceEvent, as_json
from perfowl.terminal.lines import StatusPace
from perfowl.terminal.output import keep_drawn


def test_status_lines_grow_further_apart_up_to_a_limit():
    pace = StatusPace(shortest_s=2, longest_s=10, share=1 / 2)
    assert [second for second in range(60) if pace.is_due(second)] == [2, 4, 6, 9, 14, 21, 31, 41, 51]


def test_a_burst_of_events_is_printed_whole_and_costs_no_drawing(capsys):
    inbox, widths = queue.SimpleQueue(), []
    for event in (*range(100), None):
        inbox.put(event)
    keep_drawn(lambda width: widths.append(width) or "", 3600, inbox, lambda event: (str(event), False))
    assert (capsys.readouterr().out.split(), len(widths)) == ([str(event) for event in range(100)], 1)


def test_a_rigs_event_is_the_recorders_with_the_phone_added():
    event = events.Diagnostic("reason", 'a "}" in it')
    phone = {"deviceName": 'né"e', "udid": "1", "repeat": 2}
    assert json.loads(as_json(DeviceEvent(*phone.values(), event))) == msgspec.to_builtins(event) | phone


def test_a_supervisor_that_prints_lines_does_not_load_rich():
    script = """
import sys
from perfowl.commands.running import watched
for json in (True, False):
    with watched(json=json):
        pass
sys.exit("rich" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, timeout=PATIENCE_S)
    assert (result.returncode, result.stderr) == (0, b"")
