// The figures and tables. Text from the trace enters the page only through text nodes.

const ROWS_AT_FIRST = 12;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const cell = (...children) => element("td", {}, ...children);
const headings = (...names) => element("tr", {}, ...names.map((name) => element("th", {}, name)));

function shareCell(text, share) {
  const made = element("td", { className: "share" }, text);
  made.style.setProperty("--share", `${100 * share}%`);
  return made;
}

function showFigures(place) {
  const figures = [["Peak live", formatBytes(place.peakLive)]];
  if (place.changes.length > 0) figures.push(["Peak awake", formatBytes(place.awake[place.peakEvent])]);
  if (place.figures.length > 0) figures.push(...place.figures);
  else if (place.peakReserved > 0) figures.push(["Peak reserved", formatBytes(place.peakReserved)]);
  figures.push(["Allocations", formatCount(place.blocks)], ["Events", formatCount(place.events)]);
  if (place.hasTimes) figures.push(["Duration", formatTime(place.time.at(-1) - place.time[0])]);
  figures.push(["Never freed", formatBytes(place.live.at(-1))]);
  byId("figures").replaceChildren(...figures.map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}

function showSizes(place) {
  const classes = [];
  for (let block = 0; block < place.blocks; block++) {
    const entry = (classes[sizeClass(place.size[block])] ??= { blocks: 0, bytes: 0 });
    entry.blocks++;
    entry.bytes += place.size[block];
  }
  const most = (name) => Math.max(...classes.flat().map((entry) => entry[name]));
  const rows = [];
  for (let power = classes.findIndex(Boolean); power < classes.length; power++) {
    const { blocks, bytes } = classes[power] ?? { blocks: 0, bytes: 0 };
    rows.push(element("tr", {}, cell(formatBytes(2 ** power)),
      shareCell(formatCount(blocks), blocks / most("blocks")),
      shareCell(formatBytes(bytes), bytes / most("bytes"))));
  }
  byId("sizes").replaceChildren(headings("Up to", "Allocations", "Bytes"), ...rows);
}

function showTags(place, event) {
  const rows = place.tags.map((tag) => {
    const { resident, sleeping } = tag.bytesAfter(event);
    const figures = [resident, sleeping, tag.peakResident, tag.peakSleeping].map(formatBytes);
    figures.push(formatCount(tag.naps.length));
    return element("tr", {}, cell(element("bdi", {}, tag.name)), ...figures.map((text) => cell(text)));
  });
  byId("tags").replaceChildren(
    headings("Tag", "Resident", "Sleeping", "Peak resident", "Peak sleeping", "Sleeps"), ...rows);
}

// The blocks that are live after `event`, by site or else by size, the most bytes first.
function groupsLiveAt({ view: { place }, groupKeys }, event, onlyAwake) {
  const groups = new Map();
  for (let block = 0; block < place.blocks && place.born[block] <= event; block++) {
    if (place.died[block] <= event || (onlyAwake && tagOf(place, block)?.sleepsAfter(event))) continue;
    const key = groupKeys[block];
    if (!groups.has(key)) groups.set(key, { key, example: block, blocks: 0, bytes: 0 });
    const group = groups.get(key);
    group.blocks++;
    group.bytes += place.size[block];
  }
  return [...groups.values()].sort((a, b) => b.bytes - a.bytes);
}

function groupRow(state, group, total) {
  const { place } = state.view;
  const site = place.hasSites ? state.trace.sites[group.key] : null;
  const label = cell(element("bdi", {}, site ? site.name : `${formatCount(group.key)} bytes`));
  if (site?.id) label.append(element("pre", {}, `${site.stack}site ${site.id}`));
  if (byId("colour").value === (site ? "site" : "size")) {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = `rgb(${colourOf(state.colourKeys[group.example])})`;
    label.prepend(swatch);
  }
  const row = element("tr", { className: "group", tabIndex: 0, key: group.key }, label,
    cell(formatCount(group.blocks)), cell(formatBytes(group.bytes)),
    shareCell(`${((100 * group.bytes) / total).toFixed(1)}%`, group.bytes / total));
  // Selecting the text of a stack must not close it.
  row.onclick = () => getSelection().isCollapsed && state.select(group.key);
  row.onkeydown = (event) => event.key === "Enter" && state.select(group.key);
  return row;
}

function markSelection({ selection }) {
  for (const row of document.querySelectorAll("tr.group")) {
    row.setAttribute("aria-selected", row.key === selection?.key);
  }
}

function showGroups(table, state, event, onlyAwake, count = ROWS_AT_FIRST) {
  const { place } = state.view;
  const groups = groupsLiveAt(state, event, onlyAwake);
  const totalBytes = (onlyAwake ? place.awake : place.live)[event];
  if (groups.length === 0) return table.replaceChildren(element("tr", {}, cell("Nothing.")));
  table.replaceChildren(headings(place.hasSites ? "Site" : "Block size", "Blocks", "Bytes", "Share"));
  for (const group of groups.slice(0, count)) table.append(groupRow(state, group, totalBytes));
  if (groups.length > count) {
    const rest = groups.slice(count);
    const sum = (name) => rest.reduce((total, group) => total + group[name], 0);
    const onclick = () => showGroups(table, state, event, onlyAwake, 4 * count);
    table.append(element("tr", {}, cell(element("button", { onclick }, `${formatCount(rest.length)} more`)),
      cell(formatCount(sum("blocks"))), cell(formatBytes(sum("bytes"))), cell()));
  }
  markSelection(state);
}
