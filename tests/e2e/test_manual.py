"""The man pages keep up with the commands."""
import re

from harness import PREFIX, SOURCE, Case

OPTION = re.compile(r"--[a-z][a-z0-9-]*")


class ManPages(Case):
    def test_each_option_in_the_help_is_in_the_page(self):
        pages = sorted((SOURCE / "doc/man").glob("*.1"))
        self.assertTrue(pages)
        for page in pages:
            with self.subTest(page.stem):
                if page.stem == "optop" and not (PREFIX / "bin/optop").exists():
                    self.skipTest("optop needs ncursesw")
                offered = set(OPTION.findall(self.call(page.stem, "--help").stdout))
                described = set(OPTION.findall(page.read_text().replace("\\-", "-")))
                self.assertIn("--help", offered)
                self.assertEqual(offered - described, set())
