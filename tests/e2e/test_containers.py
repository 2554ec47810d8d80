"""A path means to the profiler what it means to the process."""
import shutil
import subprocess

from collecting import CLOCK, CollectorCase
from harness import build, needs_root

FLAGS = "-DWHOLE", "-static", "-Wl,--build-id=0xcd12345678"
BY_ID = "usr/lib/debug/.build-id/cd/12345678.debug"


class Containers(CollectorCase):
    unprivileged = True
    unshare = "unshare", "--mount", "--map-root-user"

    def setUp(self):
        super().setUp()
        if self.call(*self.unshare, "true", status=None, unprivileged=self.unprivileged).returncode:
            self.skipTest("needs a private mount namespace")
        self.root = self.dir / "root"

    def hottest(self, image, *command):
        self.call("chmod", "-R", "a+rX", self.dir)
        self.call("operf", "-e", CLOCK, "--", *self.unshare, *command,
                  unprivileged=self.unprivileged)
        (symbol, samples), = self.symbols(image=str(image)).most_common(1)
        self.assertGreater(samples, 50)
        shutil.rmtree(self.dir / "oprofile_data")
        return symbol

    def test_a_second_build_is_bound_over_the_first(self):
        first = shutil.copy(build("hotspot.c", "-DWHOLE", "-DSPIN=first"), self.dir / "app")
        second = build("hotspot.c", "-DWHOLE", "-DSPIN=second")
        self.assertEqual(
            self.hottest(first, "sh", "-ec", f"mount --bind {second} app; ./app spin"), "second")

    def place(self, path):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        return self.root / path

    def with_debug_file(self, debug_file):
        """Runs a stripped program in a root of its own, which is gone before the sync."""
        full, named = build("hotspot.c", *FLAGS), self.dir / "app.debug"
        subprocess.run(["objcopy", "--only-keep-debug", full, named], check=True)
        subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={named}", full,
                        self.place("opscope-test/app")], check=True)
        named.rename(debug_file)
        return self.hottest("/opscope-test/app", f"--root={self.root}", "/opscope-test/app", "spin")

    def test_debug_files_are_found_inside(self):
        for path in (BY_ID, "opscope-test/app.debug", "opscope-test/.debug/app.debug",
                     "usr/lib/debug/opscope-test/app.debug"):
            with self.subTest(path):
                self.assertEqual(self.with_debug_file(self.place(path)), "spin")
                shutil.rmtree(self.root)

    def test_a_link_leads_where_it_does_inside(self):
        self.place(BY_ID).symlink_to("/store/symbols")
        self.assertEqual(self.with_debug_file(self.place("store/symbols")), "spin")

    def test_no_link_leads_out(self):
        outside = self.dir / "outside"
        self.place(BY_ID).symlink_to(outside)
        self.place("opscope-test/app.debug").symlink_to("../../outside")
        self.assertIsNone(self.with_debug_file(outside))


@needs_root
class ContainersOfRoot(Containers):
    unprivileged = False
    unshare = "unshare", "--mount"
