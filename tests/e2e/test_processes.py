"""Following processes: every sample goes to the program and binary that were running."""
import os
import re
import shutil

from collecting import CLOCK, CPUS, CollectorCase, needs_mounts, needs_two_cpus, steps, total
from harness import WORKLOADS, build, needs, needs_root


class Following(CollectorCase):
    def test_fork_thread_and_exec(self):
        first, second = steps(), steps("second")
        self.call("operf", "-e", CLOCK, first, "fork:200", "thread:200", f"exec:{second}", "spin:200",
                  unprivileged=True)
        for app, symbol in (first, "in_child"), (first, "in_thread"), (second, "in_main"):
            self.assert_spun(self.symbols(app=str(app), image=str(app))[symbol], 200)
        self.assertNotIn("in_main", self.symbols(app=str(first)))

    def test_exec_by_a_later_thread(self):
        second = steps("second")
        self.call("operf", "-e", CLOCK, steps(), "leave", f"exec:{second}", "thread:200")
        self.assert_spun(self.symbols(app=str(second))["in_thread"], 200)

    def test_a_running_process_with_its_threads_and_later_children(self):
        target = self.steered("leave", "say", "wait", "spin:200", "thread:200", "fork:200",
                              unprivileged=True)
        self.daemon(f"--pid={target.pid}", "-e", CLOCK)
        self.step(target)
        self.control("--shutdown")
        symbols = self.symbols(app=str(steps()))
        for symbol in "in_main", "in_thread", "in_child":
            self.assert_spun(symbols[symbol], 200)

    def test_rings_outlive_the_thread_that_they_were_opened_on(self):
        target = self.steered("say", "wait", "leave", "spin:600", "say", "wait")
        self.daemon(f"--pid={target.pid}", "-e", "cpu-clock:100000", "--cpu-buffer-size=2048")
        self.step(target)
        self.control("--dump")
        self.assert_spun(self.symbols()["in_main"] / 10, 600)

    @needs_root
    def test_whole_system_with_a_process_older_than_the_daemon(self):
        program = shutil.copy(steps(), self.dir / "older")
        target = self.steered("say", "wait", "spin:200", "fork:200", program=program)
        self.daemon("-e", CLOCK)
        self.step(target)
        self.control("--shutdown")
        symbols = self.symbols(app=str(program))
        self.assert_spun(symbols["in_main"], 200)
        self.assert_spun(symbols["in_child"], 200)

    @needs_root
    def test_a_cgroup_with_a_process_that_joins_late(self):
        cgroup = self.new_cgroup()
        inside = self.steered("say", "wait", "spin:200", "say", "wait")
        outside = self.steered("say", "wait", "thread:200")
        self.daemon(f"--cgroup={cgroup}", "-e", CLOCK)
        (cgroup / "cgroup.procs").write_text(str(inside.pid))
        self.step(inside)
        self.step(outside)
        self.control("--shutdown")
        symbols = self.symbols(app=str(steps()))
        self.assert_spun(symbols["in_main"], 200)
        self.assertNotIn("in_thread", symbols)

    def test_brief_processes(self):
        self.call("operf", "-e", CLOCK, steps(), "brief:1000")
        rows = self.report()["rows"]
        images, apps = total(rows, "image"), total(rows, "app")
        self.assertGreater(images[str(steps())], 2000)
        self.assertLess(images["[unknown]"] + apps["[unknown]"], 0.005 * sum(images.values()))

    def test_threads_too_brief_to_sample_are_admitted(self):
        result = self.call("operf", "-e", "cpu-clock:10hz", steps(), "brief:150")
        self.assertRegex(result.stderr, r"1\d\d threads ended before their first sample")

    def test_dead_mappings_are_dropped_and_live_ones_kept(self):
        self.call("operf", "-e", CLOCK, steps(), "churn:5000", "spin:200")
        self.assert_spun(self.symbols(image=str(steps()))["in_main"], 200)

    @needs_root
    def test_in_a_time_namespace(self):
        shift = "unshare", "--time", "--fork", "--monotonic=100000"
        if self.call(*shift, "true", status=None).returncode:
            self.skipTest("needs time namespaces")
        self.call(*shift, "operf", "-e", CLOCK, shutil.copy(steps(), self.dir / "new"), "spin:200")
        self.assert_spun(self.symbols()["in_main"], 200)

    @needs_mounts
    def test_a_file_that_only_shares_the_path_and_inode_lends_no_names(self):
        """The program is gone, with its mount, before the stopped collector sees it."""
        (self.dir / "mount").mkdir()
        self.call("unshare", "--mount", "sh", "-ec", f"""
            mount -t tmpfs none mount; cp {build("split.c")} mount/app
            operf -e {CLOCK} sh -c 'kill -STOP $PPID
                unshare --mount sh -c "mount -t tmpfs none mount; cp {steps()} mount/app
                                       mount/app spin:100"
                kill -CONT $PPID'""")
        self.assertEqual(list(self.symbols(image=str(self.dir / "mount/app"))), [None])

    def test_anonymous_code(self):
        self.call("operf", "-e", CLOCK, steps(), "anon:200")
        self.assert_spun(total(self.report()["rows"], "image")["[anon]"], 200)

    def test_a_binary_rewritten_in_place_is_another_image(self):
        split = build("split.c")
        self.call("operf", "-e", CLOCK, "--sync-interval=100ms", "sh", "-c",
                  f"cp {steps()} app; ./app spin:500; cat {split} >app; ./app 0.5")
        symbols = self.symbols(image=str(self.dir / "app"))
        self.assertGreater(symbols["leaf_sixty"], 150)
        self.assertGreater(symbols["in_main"], 250)

    @needs("perf", "gcc")
    def test_a_build_agrees_with_perf(self):
        """Both watch the same run, so only their sampling noise lies between them."""
        self.call("perf", "record", "-q", "-e", "cpu-clock", "-c", "1100000", "-o", "perf.data",
                  "operf", "-e", CLOCK, "sh", WORKLOADS / "churn.sh", "30")
        theirs = {}
        text = self.call("perf", "report", "--stdio", "-n", "--sort=comm,dso", "-q").stdout
        for count, comm, dso in re.findall(r"% +(\d+) +(\S+) +(\S+)", text):
            if not comm.startswith(("operf", "opscope")):
                dso = "[kernel]" if dso.startswith("[kernel") else dso
                theirs[dso] = theirs.get(dso, 0) + int(count)
        ours = {os.path.basename(image): count
                for image, count in total(self.report()["rows"], "image").items()}
        self.assertLess(ours.get("[unknown]", 0), 0.005 * sum(ours.values()))
        for image in theirs.keys() | ours.keys():
            self.assertAlmostEqual(ours.get(image, 0) / sum(ours.values()),
                                   theirs.get(image, 0) / sum(theirs.values()), delta=0.05, msg=image)


class Choosing(CollectorCase):
    @needs_two_cpus
    def test_separation_by_thread_and_cpu(self):
        self.call("operf", "-tc", "-e", CLOCK, steps(), f"cpu:{CPUS[0]}", "spin:200",
                  f"cpu:{CPUS[1]}", "thread:200")
        rows = {row["symbol"]: row for row in self.report("-l")["rows"]}
        main, thread = rows["in_main"], rows["in_thread"]
        self.assertEqual((main["cpu"], thread["cpu"]), (CPUS[0], CPUS[1]))
        self.assertEqual((main["tid"], thread["tgid"]), (main["tgid"], main["tgid"]))
        self.assertNotEqual(thread["tid"], main["tid"])

    def test_image_filter(self):
        second = steps("second")
        self.call("operf", "-e", CLOCK, f"--image={second}", steps(), "thread:200", f"exec:{second}",
                  "spin:200")
        symbols = self.symbols()
        self.assert_spun(symbols["in_main"], 200)
        self.assertNotIn("in_thread", symbols)

    def test_frame_pointer_chains(self):
        split = build("split.c", "-fno-omit-frame-pointer", "-O0")
        self.call("operf", "-g", "-e", CLOCK, split, "0.3", unprivileged=True)
        folded = self.call("opreport", "--format=folded").stdout
        self.assertRegex(folded, r"main;worker;via_outer;via_inner;leaf_sixty \d+\n")
        self.assertRegex(folded, r"main;worker;(descend;){21}leaf_ten \d+\n")

    def test_an_event_given_twice(self):
        self.refused("operf", "-e", "cpu-clock", "-e", "CPU-CLOCK:50hz", "true", saying="twice")
