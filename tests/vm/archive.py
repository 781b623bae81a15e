"""Debian's packages, of any suite and architecture, through apt state of our own.

The mirrors are those that this machine is configured with. Nothing is installed on it, and none of
this needs root.
"""

import functools
import platform
import re
import subprocess

# The machine's apt hooks clean its own caches, so they are cleared here.
CONFIGURATION = """
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
APT::Architecture "{architecture}";
APT::Default-Release "";
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::Cache "{directory}/cache";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::PreferencesParts "{directory}/empty";
Dir::Etc::SourceList "{directory}/sources.list";
Dir::Etc::SourceParts "{directory}/empty";
Dir::State "{directory}";
Dir::State::status "{directory}/status";
"""
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Failure(Exception):
    """A guest could not be prepared. The message is for the user."""


def call(*command, **options):
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    if done.returncode:
        raise Failure(f"`{' '.join(words)}` failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


def host_suite():
    """Returns this machine's Debian suite, or None if it is not Debian."""
    release = platform.freedesktop_os_release()
    return release.get("VERSION_CODENAME") if release["ID"] == "debian" else None


@functools.cache
def mirrors():
    """The machine's mirror of the main archive and, if it has one, of the security archive."""
    listed = call(
        "apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)",
        "Component: main",
    )  # fmt: skip
    found = dict(reversed([line.split() for line in listed.splitlines()]))
    for suite in host_suite(), "stable", "oldstable", "testing", "unstable", "sid":
        if suite in found:
            return found[suite], found.get(f"{suite}-security")
    raise Failure(f"apt has no source for {host_suite()} main, so Debian's mirror is not known")


class Archive:
    def __init__(self, directory, architecture, suites):
        for name in "lists/partial", "cache/archives/partial", "empty":
            (directory / name).mkdir(parents=True)
        (directory / "status").touch()  # nothing is installed
        main, security = mirrors()
        sources = [(security if suite.endswith("-security") else main, suite) for suite in suites]
        (directory / "sources.list").write_text(
            "".join(
                f"deb [signed-by={KEYRING}] {uri} {suite} main\n" for uri, suite in sources if uri
            )
        )
        self.directory = directory
        self.configuration = directory / "apt.conf"
        self.configuration.write_text(
            CONFIGURATION.format(directory=directory, architecture=architecture)
        )
        self.apt("apt-get", "update", "--error-on=any")

    def apt(self, program, *arguments):
        return call(program, "-c", self.configuration, *arguments, cwd=self.directory)

    def dependencies(self, package):
        """Returns the dependencies of the package's highest version, which apt lists first."""
        highest = self.apt("apt-cache", "show", package).split("\n\n")[0]
        return re.findall(r"(?:^| )([a-z][^\s,]+)", re.search("^Depends:(.*)", highest, re.M)[1])

    def download(self, packages):
        self.apt("apt-get", "download", *packages)
        return sorted(self.directory.glob("*.deb"))

    def download_with_dependencies(self, packages):
        self.apt("apt-get", "install", "--yes", "--download-only", *packages)
        return sorted(self.directory.glob("cache/archives/*.deb"))


def unpack(packages, root):
    """Unpacks packages with /usr merged, as on an installed system. Their scripts are not run."""
    for name in "bin", "sbin", "lib", "lib64":
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    script = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"'
    for package in packages:
        call("bash", "-o", "pipefail", "-c", script, "-", package, root)
