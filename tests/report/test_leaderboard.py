import shlex
import shutil
from pathlib import Path

from browsing import WIDTHS, column, visit
from making import cli, photo_folder
from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)> #1?"


def test_each_row_leads_to_its_run_and_failed_trials_are_listed(page):
    data = ["data=photos", f"data.path={photo_folder(HOSTILE, {'a': 20, 'b': 20})}"]
    quick = ["model=mnist_cnn", "data.size=16", "epochs=2", "report=false", "run_dir=sweep"]
    cli("train", "-m", *data, *quick, "lr=0.0,1e-05,0.002,0.01", status=1)
    drawn = next(Path("sweep").glob("lr-0.01*")).rename(Path("sweep", HOSTILE))
    cli("report", drawn)
    assert "Not ranked: lr-0.0_" in cli("compare", "sweep")
    shutil.copytree("sweep", "moved")
    for width in WIDTHS:
        visit(page, "moved/leaderboard.html", width)
        assert page.locator("h2").first.inner_text().startswith(HOSTILE)
        expect(page.get_by_role("listitem")).to_contain_text("failed. lr must be")
        page.get_by_role("button", name="lr", exact=True).click()
        assert column(page.locator("table"), 7) == ["1e-05", "0.002", "0.01"]
        page.locator("summary").first.click()
        command = page.locator("code:visible").inner_text()
        folder = page.get_by_role("link", name="its folder").first.evaluate("link => link.href")
        assert folder == next(Path("moved").glob("lr-1e-05*")).absolute().as_uri()
        page.screenshot(path=f"leaderboard{width}.png", full_page=True)
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.locator("h1")).to_have_text(f"mnist_cnn on {HOSTILE}")
        assert page.url == Path("moved", HOSTILE, "report.html").absolute().as_uri()
    cli(*shlex.split(command)[1:])
    assert list(Path("sweep").glob("lr-1e-05*/report.html"))
