"""applictionListing, as the phone spells it: the installed apps."""

from typing import Any

from perfowl.chaos.instruments.channel import SERVICES, Channel, selector


class ApplicationListing(Channel):
    IDENTIFIER = SERVICES + "device.applictionListing"
    NAME = "application-listing"

    @selector("installedApplicationsMatching:registerUpdateToken:")
    def installed(self, _filter: Any, _token: Any) -> list[dict[str, object]]:
        apps = self.phone.processes.installed.values()
        entries: list[dict[str, object]] = [
            {
                "CFBundleIdentifier": app.bundle_id,
                "DisplayName": app.name,
                "BundlePath": app.folder,
                "ExecutableName": app.executable,
                "Version": app.version,
                "Type": "System" if app.system else "User",
                "Restricted": int(app.system),
                **self.unknown_fields(),
            }
            for app in apps
        ]
        # Plug-ins are listed among the apps.
        host = self.phone.processes.subject
        plug_in = {
            "CFBundleIdentifier": f"{host.bundle_id}.share",
            "ContainerBundleIdentifier": host.bundle_id,
            "DisplayName": "Share",
            "BundlePath": f"{host.folder}/PlugIns/Share.appex",
            "ExecutableName": "Share",
            "Version": host.version,
            "Type": "PluginKit",
            "Restricted": 0,
        }
        return [*entries, plug_in]
