"""The results, and the bundle for a bug report. Each is built from chosen fields, so that no identity gets in."""

import io
import platform
import re
import zipfile
from importlib.metadata import version

from perfowl.checkup.sources import cause_of
from perfowl.protocol.device import Device
from perfowl.qualification.evidence import Evidence
from perfowl.qualification.judgements import judge
from perfowl.qualification.results import PhoneResult, Qualification, gravest
from perfowl.qualification.run import PhoneRun
from perfowl.qualification.steps import Lengths
from perfowl.qualification.table import markdown
from perfowl.store.files import pretty_json

TABLE, RESULTS, BUNDLE = "qualification.md", "qualification.json", "bug-report.zip"


def conclude(runs: list[PhoneRun], lengths: Lengths) -> Qualification:
    phones = sorted(
        map(_result, runs), key=lambda phone: [int(n) for n in re.findall(r"\d+", phone.ios or "")]
    )
    versions = {name: version(name) for name in ("perfowl", "pymobiledevice3")}
    versions |= {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    return Qualification(1, gravest(phone.verdict for phone in phones), versions, lengths, phones)


def _result(run: PhoneRun) -> PhoneResult:
    device, judgements = run.device, judge(run.steps, run.unsaved)
    apps = [evidence.report.app for evidence in run.steps.values()]
    return PhoneResult(
        number=run.number,
        ios=device.ios if device else None,
        build=device.build if isinstance(device, Device) else None,
        model=device.model if device else None,
        origin=device.origin if device else None,
        app=next(
            (app.bundle_id for app in apps if app.system and app.bundle_id.startswith("com.apple.")), None
        ),
        verdict=gravest(judgement.verdict for judgement in judgements),
        judgements=judgements,
    )


def files_of(qualification: Qualification, runs: list[PhoneRun]) -> dict[str, bytes]:
    files = {TABLE: markdown(qualification).encode(), RESULTS: pretty_json(qualification)}
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        for run in runs:
            for step, evidence in run.steps.items():
                archive.writestr(f"phone-{run.number}/{step}.json", pretty_json(_shareable(evidence)))
    return files | {BUNDLE: bundle.getvalue()}


def _shareable(evidence: Evidence) -> dict[str, object]:
    """A problem's sentence may quote the phone or name the app, so only its code is given."""
    report, launch = evidence.report, evidence.report.launch
    return {
        "route": report.device.route,
        "capturePlan": report.capture_plan,
        "algorithmVersions": report.algorithm_versions,
        "timebase": report.timeline.timebase,
        "seconds": report.timeline.cutoff_s,
        "dataCompleteness": report.data_completeness,
        "problems": [
            {"source": p.source, "reason": cause_of(p.reason, p.sentence), "count": p.count}
            for p in report.problems
        ],
        "incidents": [{"kind": incident.kind, "timeS": incident.time_s} for incident in report.incidents],
        "signposts": evidence.signposts,
        "trip": evidence.trip,
        "coreProfileStarts": launch.core_profile_starts,
        "coreProfileRestarts": launch.core_profile_restarts,
        "phases": [*launch.phases, launch.total],
        "mappingAudit": launch.mapping_audit,
        "selfCheck": report.self_check,
        "queuePeaks": report.queue_peaks,
        "summary": report.summary,
        "metrics": report.metrics,
        "coverage": report.coverage,
    }
