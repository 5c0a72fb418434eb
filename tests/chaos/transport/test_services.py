"""Every service, read by pymobiledevice3 over each of the three routes."""

import hashlib

import pytest
from pymobiledevice3.exceptions import AfcException, AfcFileNotFoundError, MissingValueError
from pymobiledevice3.services.afc import AfcError
from pymobiledevice3.services.crash_reports import CrashReportsManager
from pymobiledevice3.services.diagnostics import DiagnosticsService
from pymobiledevice3.services.dvt.instruments.dvt_provider import DvtProvider
from pymobiledevice3.services.dvt.instruments.screenshot import Screenshot
from pymobiledevice3.services.installation_proxy import InstallationProxyService
from pymobiledevice3.services.mobile_image_mounter import MobileImageMounterService

from perfowl.chaos.phone import Phone
from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.scenario import App, Battery, Device, Fault, FaultKind, Scenario, Screenshots
from tests.chaos.transport.host import IOS_BY_ROUTE, connect, phone_in_this_process, run


@pytest.fixture(scope="module", params=IOS_BY_ROUTE)
def route(request):
    return request.param


@pytest.fixture(scope="module")
def phone(route):
    scenario = Scenario(
        ios=IOS_BY_ROUTE[route],
        device=Device(name="Zoë's phone", model="iPhone14,5"),
        app=App(bundle_id="org.example.wren", executable="Wren"),
        battery=Battery(temperature_c=27.25),
        screenshots=Screenshots(size_mb=3),
    )
    with virtual_phone(scenario, truth=True, tunneld=True) as started:
        yield started


@pytest.fixture
def ask(phone, route, monkeypatch):
    """Runs a coroutine function on a fresh connection."""
    monkeypatch.setenv("USBMUXD_SOCKET_ADDRESS", phone.address)

    async def connected(question):
        async with connect(phone, route) as provider:
            return await question(provider)

    return lambda question: run(connected(question))


def test_the_phone_names_itself_and_says_that_it_is_virtual(ask, phone, route):
    async def question(provider):
        assert (provider.udid, provider.product_type) == (phone.udid, "iPhone14,5")
        assert provider.product_version == IOS_BY_ROUTE[route]
        assert provider.all_values["PerfowlVirtual"] is True
        assert route == "usbmux" or provider.peer_info["Properties"]["PerfowlVirtual"] is True
        assert await provider.get_value(key="DeviceName") == "Zoë's phone"
        assert await provider.get_developer_mode_status() is True
        with pytest.raises(MissingValueError):
            await provider.get_value(key="NoSuchKey")

    ask(question)


def test_apps_are_listed_by_type_by_id_and_with_chosen_attributes(ask, phone):
    async def question(provider):
        async with InstallationProxyService(provider) as apps:
            every, user, system = [await apps.get_apps(kind) for kind in ("Any", "User", "System")]
            assert system and phone.bundle_id in user
            assert every == user | system and not user.keys() & system.keys()
            assert {app["CFBundleIdentifier"]: app for app in await apps.browse()} == every
            assert await apps.get_apps(bundle_identifiers=["org.example.absent"]) == {}
            options = {"BundleIDs": [phone.bundle_id], "ReturnAttributes": ["CFBundleExecutable", "Nothing"]}
            assert await apps.lookup(options) == {phone.bundle_id: {"CFBundleExecutable": "Wren"}}
            assert await apps.browse(options) == [{"CFBundleExecutable": "Wren"}]

    ask(question)


def test_the_mounted_image_is_of_the_releases_kind(ask, route):
    async def question(provider):
        async with MobileImageMounterService(provider) as mounter:
            assert await mounter.query_developer_mode_status() is True
            return [kind for kind in ("Developer", "Personalized") if await mounter.is_image_mounted(kind)]

    assert ask(question) == ["Developer" if route == "usbmux" else "Personalized"]


def test_the_battery_is_found_by_class_and_by_name(ask):
    async def question(provider):
        async with DiagnosticsService(provider) as diagnostics:
            assert (await diagnostics.get_battery())["Temperature"] == 2725
            assert (await diagnostics.ioregistry(name="AppleSmartBattery"))["Temperature"] == 2725
            assert await diagnostics.ioregistry(ioclass="IO80211Interface") is None

    ask(question)


def test_crash_reports_can_be_read_but_not_changed(ask, phone):
    async def question(provider):
        async with CrashReportsManager(provider) as crashes:
            await crashes.flush()
            paths = [path for path in await crashes.ls(depth=-1) if not await crashes.afc.isdir(path)]
            for change in (crashes.afc.rm_single(paths[0]), crashes.afc.fopen(paths[0], "w")):
                with pytest.raises(AfcException) as refusal:
                    await change
                assert refusal.value.status == AfcError.PERM_DENIED
            with pytest.raises(AfcFileNotFoundError):
                await crashes.afc.get_file_contents("/absent.ips")
            return {path.lstrip("/"): await crashes.afc.get_file_contents(path) for path in paths}

    files = ask(question)
    assert sorted(files) == sorted(phone.truth()[0]["old_reports"])
    assert all(content.startswith(b"{") for content in files.values())


def test_a_large_screenshot_arrives_whole_and_its_service_is_in_the_truth_log(ask, phone, route):
    async def question(provider):
        async with DvtProvider(provider) as dvt, Screenshot(dvt) as screenshot:
            return DvtProvider.service_name_for(provider), await screenshot.get_screenshot()

    service, png = ask(question)
    truth = phone.truth()
    assert len(png) >= 3_000_000
    assert [hashlib.sha256(png).hexdigest()] == [n["sha256"] for n in truth if n["kind"] == "screenshot"]
    noted = [(note["kind"], note["route"]) for note in truth if note.get("service") == service]
    assert noted == [("connection", route), ("service-started", route)]


def test_a_missing_battery_is_a_success_without_an_entry(monkeypatch):
    async def main():
        scenario = Scenario(faults=(Fault(FaultKind.BATTERY_MISSING),))
        async with (
            phone_in_this_process(scenario, monkeypatch) as (phone, _),
            connect(phone, "usbmux") as provider,
            DiagnosticsService(provider) as diagnostics,
        ):
            return await diagnostics.get_battery()

    assert run(main()) is None


def test_crash_folders_nest_and_new_reports_appear_on_an_open_connection(monkeypatch):
    files = {"Retired/old.ips": b"old"}
    monkeypatch.setattr(Phone, "crash_files", lambda _: files)

    async def main():
        async with (
            phone_in_this_process(Scenario(), monkeypatch) as (phone, _),
            connect(phone, "usbmux") as provider,
            CrashReportsManager(provider) as crashes,
        ):
            assert await crashes.ls(depth=-1) == ["/Retired", "/Retired/old.ips"]
            files["new.ips"] = b"0123456789"
            assert await crashes.afc.listdir(".") == ["Retired", "new.ips"]
            handle = await crashes.afc.fopen("/Retired/../new.ips")
            assert [await crashes.afc.fread(handle, 6) for _ in range(3)] == [b"012345", b"6789", b""]
            await crashes.afc.fclose(handle)
            with pytest.raises(AfcException):
                await crashes.afc.fread(handle, 1)

    run(main())
