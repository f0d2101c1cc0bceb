"""A real S3 server."""

import json
import shutil
import subprocess

from tests.servers import programs
from tests.servers.process import Server, Unavailable
from tests.support import wait_for

BUCKET = "state"
KEY, SECRET = "tester", "s3-s3cret"


def weed():
    folder = programs.CACHE / "seaweedfs"
    try:
        return programs.program("weed", "seaweedfs, or micromamba to fetch it", folder / "bin")
    except Unavailable:
        if not shutil.which("micromamba"):
            raise
    with programs._lock("seaweedfs"):
        programs._fetch(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "seaweedfs"])
    return folder / "bin/weed"


class Seaweed(Server):
    """It uses fixed ports, so it needs a network namespace. `environment` is what its clients need."""

    ready_text = "Start Seaweed S3 API Server"

    def __init__(self, folder, host, prefix):
        self._weed, self._host = [*prefix, weed()], host
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": KEY, "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = [f"-dir={folder}", f"-ip={host}", "-master.telemetry=false", "-master.volumeSizeLimitMB=256"]
        options += ["-volume.max=20", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        options += ["-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket"]
        super().__init__(folder, [*self._weed, "server", *options], cwd=folder)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host}:8333",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def start(self):
        super().start()
        shell = [*self._weed, "shell", f"-master={self._host}:9333"]
        asked = f"s3.bucket.create -name {BUCKET}\ns3.bucket.list\n"
        wait_for(lambda: f"  {BUCKET}" in subprocess.run(shell, input=asked, text=True, capture_output=True).stdout)
