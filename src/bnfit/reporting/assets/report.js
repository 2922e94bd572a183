// Puts the page together.
"use strict";

const PRINTED = { entries: 2000, rows: 36, columns: 6 };

function kinOf(table, label, own, other) {
  const linked = arrows.filter((arrow) => Number(arrow.dataset[own]) === table);
  const links = [...new Set(linked.map((arrow) => arrow.dataset[other]))].map((at) => [
    " ",
    element("a", { href: `#node-${at}`, "data-open": at }, sheets[at].title),
  ]);
  return links.length && element("p", { class: "kin quiet" }, label, links);
}

function show(table) {
  const kin = [kinOf(table, "Parents:", "child", "parent"), kinOf(table, "Children:", "parent", "child")];
  mark(table);
  showSheet(one("#sheet"), sheets[table], kin);
}

function openNode(table) {
  show(table);
  reveal(boxes[table]);
  history.replaceState(null, "", `#node-${table}`);
  const { top } = one("#sheet").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) one("#sheet").scrollIntoView();
}

// Paper cannot be clicked, so it gets the tables themselves, cut to the width of a page.
function printedSheet(sheet) {
  const rows = sheet.rows.slice(0, PRINTED.rows);
  const tables = [];
  for (let at = 0; at < sheet.columns.length; at += PRINTED.columns) {
    const cut = (list) => list?.slice(at, at + PRINTED.columns);
    const part = (row) => ({ ...row, value: cut(row.value), low: cut(row.low), high: cut(row.high), count: cut(row.count) });
    tables.push(tableOf({ ...sheet, columns: cut(sheet.columns) }, rows.map(part)));
  }
  const rest = rows.length < sheet.size && ` Printed: ${rows.length} of ${count(sheet.size)} rows.`;
  return element("div", { class: "sheet" }, headOf(sheet), tables, quiet(sheet.notes.join(" "), rest));
}

const ranked = all("#tables [data-open]").map((link) => Number(link.dataset.open));

addEventListener("beforeprint", () => {
  for (const more of all("#findings details")) more.open = true;
  let entries = 0;
  const chosen = ranked.filter((table) => {
    const hasRoom = entries < PRINTED.entries;
    entries += Math.min(sheets[table].size, PRINTED.rows) * sheets[table].columns.length;
    return hasRoom;
  });
  const part = chosen.length < sheets.length ? ` of the first ${chosen.length} tables` : "";
  const printed = chosen.map((table) => printedSheet(sheets[table]));
  one("#printed").replaceChildren(element("h2", {}, `The parameters${part}`), ...printed);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-open]");
  if (!link) return;
  event.preventDefault();
  openNode(Number(link.dataset.open));
  one("#sheet").focus({ preventScroll: true });
});

one("#names").append(...sheets.map((sheet) => element("option", { value: sheet.name }, sheet.title)));
one("#find").addEventListener("change", (event) => {
  const typed = event.target.value.trim().toLowerCase();
  const found = [
    sheets.findIndex((sheet) => sheet.name.toLowerCase() === typed),
    sheets.findIndex((sheet) => `${sheet.name} ${sheet.title}`.toLowerCase().includes(typed)),
  ].find((at) => at >= 0);
  if (typed && found !== undefined) openNode(found);
});

listenToGraph(openNode);
for (const holder of all("[data-series]")) draw(holder, specs[holder.dataset.series], series[holder.dataset.series]);
for (const holder of all("[data-curves]")) draw(holder, specs.density, sheets[holder.dataset.curves].curves);
const asked = Number(location.hash.match(/^#node-(\d+)$/)?.[1]);
if (sheets[asked]) openNode(asked);
else show(ranked[0]);
