"""The installed man pages keep up with the installed commands."""
import re

from harness import PREFIX, Case

COMMANDS = sorted(path.name for path in (PREFIX / "bin").iterdir())
LONG = r"--[a-zA-Z][a-zA-Z0-9-]*"
# A row of --help, and the tag of a paragraph in a page.
ROW = re.compile(rf"^  (?:(-\S), |    )({LONG})", re.M)
TAG = re.compile(r"^\.T[PQ].*\n(.*)", re.M)


def plain(roff):
    """One line's text, without its macro and fonts."""
    macro, _, rest = roff.partition(" ") if roff.startswith(".") else ("", "", roff)
    if len(macro) == 3:
        rest = "".join(quoted or word for quoted, word in re.findall(r'"([^"]*)"|(\S+)', rest))
    return re.sub(r'\\f[BIRP]|\\[&%:]|"', "", rest).replace("\\-", "-")


def described(page):
    """The options that have a paragraph, and which letter stands before which of them."""
    tags = [tag for tag in map(plain, TAG.findall(page)) if tag.startswith("-")]
    return ({name for tag in tags for name in re.findall(LONG, tag)},
            {name: letter for tag in tags
             for letter, name in re.findall(rf"(?:^| )(-[^-\s])(?: \S+)?, ({LONG})", tag)})


class ManPages(Case):
    maxDiff = None

    def accepts(self, command, option):
        """--help leaves out other spellings, and what is kept only for OProfile's scripts."""
        said = self.call(command, option, "--wrong", "--wrong", status=None).stderr
        return not re.search(f"^{command}: {option}: ", said, re.M)

    def test_each_page_has_the_options_of_the_help_and_no_others(self):
        self.assertIn("operf", COMMANDS)
        for command in COMMANDS:
            with self.subTest(command):
                rows = ROW.findall(self.call(command, "--help").stdout)
                offered = {name for _, name in rows}
                names, letters = described((PREFIX / f"share/man/man1/{command}.1").read_text())
                self.assertIn("--help", offered)
                self.assertEqual(offered - names, set(), "no paragraph in the page")
                self.assertEqual({name: letters[name] for name in offered & set(letters)},
                                 {name: letter for letter, name in rows if letter})
                self.assertEqual([name for name in names - offered
                                  if not self.accepts(command, name)], [], "no such option")
                self.assertFalse(self.accepts(command, "--never-heard-of"))

    def test_each_page_has_its_command(self):
        pages = {path.stem for path in PREFIX.glob("share/man/man1/*")}
        self.assertEqual(pages, set(COMMANDS))
