import pytest
from pymobiledevice3.dtx.exceptions import DTXNsError
from pymobiledevice3.services.dvt.instruments.condition_inducer import ConditionInducerService

from tests.chaos.instruments.client import refusal, run

GAUGES = "com.apple.xcode.debug-gauge-data-providers."
ENABLE = "enableConditionWithIdentifier:profileIdentifier:"


def test_one_condition_holds_until_its_client_goes(tmp_path):
    async def story(client):
        pid, energy = await client.launch(), await client.open(GAUGES + "Energy")
        await energy.call("startSamplingForPIDs:", [pid])

        async def heat():
            reading = (await energy.call("sampleAttributes:forPIDs:", {}, [pid]))[pid]
            return reading["energy.thermalstate.cost"], reading["energy.inducedthermalstate.cost"]

        connection = await client.connect()
        owner = await connection.open_channel(ConditionInducerService)
        await owner.enable_condition_with_identifier_profile_identifier_("ThermalCondition", "ThermalSerious")
        other = await client.open("ConditionInducer")
        await refusal(DTXNsError, other.call(ENABLE, "SlowNetworkCondition", "SlowNetwork3GGood"))
        active = [
            group["activeProfile"]
            for group in await owner.available_condition_inducers()
            if group["isActive"]
        ]
        during = await heat()
        await connection.aclose()
        await client.servers[2]
        await refusal(DTXNsError, other.call(ENABLE, "ThermalCondition", "Lukewarm"))
        return active, during, await heat()

    client, result = run(tmp_path, "", story)
    assert result == (["ThermalSerious"], (2, 2), (0, -1))
    assert [line["cause"] for line in client.truth("condition-disabled")] == ["disconnect"]


def test_a_slow_network_caps_the_apps_traffic_while_it_holds(tmp_path):
    async def story(client):
        pid, inducer = await client.launch(), await client.open("ConditionInducer")
        gauge = await client.open(GAUGES + "NetworkStatistics")
        await gauge.call("startSamplingForPIDs:", [pid])
        await inducer.call(ENABLE, "SlowNetworkCondition", "SlowNetwork2GUrban")
        await client.play(2)
        await inducer.call("disableActiveCondition")
        return [await gauge.call("sampleAttributes:forPIDs:", {}, [pid]) for _ in range(2)][1][pid]

    client, reading = run(tmp_path, "speed = 50", story)
    start, on, off = (
        client.truth(kind)[0]["ticks"] for kind in ("launch", "condition-enabled", "condition-disabled")
    )
    slow_s, age_s = (off - on) / 24e6, (client.truth("network")[-1]["sample_ticks"] - start) / 24e6
    assert reading["net.rx.bytes"] == pytest.approx(slow_s * 5000 + (age_s - slow_s) * 48 * 1024, abs=2)
