"""Draw performance.svg from the tables of performance.md: `python -m docs.chart`."""

import re
from pathlib import Path

PAGE = Path(__file__).with_name("performance.md")
ROW = re.compile(r"^\| (.+?) \| [\d.]+( ms| µs)? \| (.+?): .+? \| ([\d.]+)× \|", re.MULTILINE)
LEFT, LONGEST_BAR, STEP, TOP, WIDTH = 440, 360, 26, 44, 860


def chart():
    rows = ROW.findall(PAGE.read_text(encoding="utf-8"))
    speeds = [1 / float(ratio) if is_time else float(ratio) for _, is_time, _, ratio in rows]
    unit = round(LONGEST_BAR / max(speeds))
    height = TOP + STEP * len(rows) + 26
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="{LEFT}" y="24" font-weight="bold">Times as fast as the peer</text>',
    ]
    for number, (what, _, peer, _) in enumerate(rows):
        speed, y = speeds[number], TOP + STEP * number
        width, colour = round(speed * unit), "#2563a8" if speed >= 1 else "#c2571a"
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 13}" text-anchor="end">{what}'
            f' <tspan fill="#777">vs {peer}</tspan></text>',
            f'<rect x="{LEFT}" y="{y}" width="{width}" height="18" fill="{colour}"/>',
            f'<text x="{LEFT + max(width, unit) + 6}" y="{y + 13}">{speed:.1f}×</text>',
        ]
    parts += [
        f'<path d="M{LEFT + unit} {TOP - 8}V{height - 26}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{LEFT + unit}" y="{height - 10}" text-anchor="middle" fill="#777">the peer</text>',
    ]
    return "\n".join([*parts, "</svg>", ""])


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(chart(), encoding="utf-8")
