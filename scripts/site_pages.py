"""MkDocs hooks that add the README and the linked examples to the site."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]
EXAMPLE_LINK = re.compile(r"\]\(((?:\.\./)*)\.\./(examples/[^)]+)\)")
LANGUAGES = {".cc": "cpp", ".py": "python", ".txt": "cmake"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = files.documentation_pages()
    linked = {path for page in pages for _, path in EXAMPLE_LINK.findall(page.content_string)}
    for path in sorted(linked):
        listing = File.generated(
            config, f"{path}.md", content=_listing(ROOT / path), inclusion=InclusionLevel.NOT_IN_NAV
        )
        files.append(listing)
    home = (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return EXAMPLE_LINK.sub(r"](\1\2.md)", markdown)


def _listing(path: Path) -> str:
    """A page that shows one source file, or those of a folder."""
    parts = [f"# `{path.relative_to(ROOT)}`"]
    for source in sorted(path.iterdir()) if path.is_dir() else [path]:
        if source.suffix not in LANGUAGES:
            continue
        if source != path:
            parts.append(f"## `{source.name}`")
        parts.append(f"```{LANGUAGES[source.suffix]}\n{source.read_text('utf-8')}```")
    return "\n\n".join(parts)
