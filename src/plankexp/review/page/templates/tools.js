// What a click or a stroke does on the photo.

const ELLIPSE_CORNERS = 72;
const TOOLS = {
  select: {
    key: "v",
    onClick: selectAt,
    hint: "Click or Shift+click outlines. Scroll to zoom, drag to move.",
  },
  add: { key: "m", onClick: addAt, hint: "Click the middle of a missed animal, and the model outlines it." },
  draw: { key: "b", onStroke: addDrawn, hint: "Draw around an animal. The right button moves the photo." },
  split: {
    key: "s",
    onStroke: splitAlong,
    hint: "Draw a line right across an outline, between the animals.",
  },
  count: { onStroke: addArea, isArea: true, hint: "Drag out the region in which to count." },
  ignore: { onStroke: addArea, isArea: true, hint: "Drag out an area to leave out." },
};

let toolName = "select";
let proposedCorners = []; // of an area, while the user is asked about it

function chooseTool(name) {
  toolName = name;
  const tool = TOOLS[name];
  for (const button of byId("tools").children)
    button.classList.toggle("current", button.dataset.tool === name);
  byId("tool-hint").textContent = tool.hint;
  byId("add-as-label").hidden = name !== "add" && name !== "draw";
  byId("area-shape").hidden = !tool.isArea;
  byId("remove-areas").hidden = !tool.isArea;
  viewer.isDrawing = Boolean(tool.onStroke);
  viewer.canvas.classList.toggle("pointing", name !== "select");
}

function showTaxaToAdd() {
  const chosen = byId("add-as").value;
  const options = taxonLabels().map(({ name }) => new Option(name, name, false, name === chosen));
  byId("add-as").replaceChildren(...options);
}

// Shapes

function boxAround(points) {
  const xs = points.map(([x]) => x);
  const ys = points.map(([, y]) => y);
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

function rectangleCorners([x0, y0, x1, y1]) {
  return [
    [x0, y0],
    [x1, y0],
    [x1, y1],
    [x0, y1],
  ];
}

function ellipseCorners([x0, y0, x1, y1]) {
  return Array.from({ length: ELLIPSE_CORNERS }, (_, index) => {
    const angle = (2 * Math.PI * index) / ELLIPSE_CORNERS;
    return [(x0 + x1 + (x1 - x0) * Math.cos(angle)) / 2, (y0 + y1 + (y1 - y0) * Math.sin(angle)) / 2];
  });
}

function areaCorners(stroke) {
  const box = boxAround([stroke[0], stroke.at(-1)]);
  return { rectangle: rectangleCorners(box), ellipse: ellipseCorners(box), free: stroke }[
    byId("area-shape").value
  ];
}

function paintStroke() {
  if (proposedCorners.length) viewer.paintPath(polygonPath(proposedCorners), HIGHLIGHT);
  if (!viewer.stroke) return;
  const line = new Path2D(`M${viewer.stroke.flat().join(" ")}`);
  const path = TOOLS[toolName].isArea ? polygonPath(areaCorners(viewer.stroke)) : line;
  viewer.paintPath(path, HIGHLIGHT);
}

// The tools

function selectAt(x, y, event) {
  const id = viewer.objectAt(x, y)?.id;
  const others = [...shown.selected].filter((other) => other !== id);
  if (!event.shiftKey && !event.ctrlKey && !event.metaKey) selectOnPhoto([id]);
  else selectOnPhoto(shown.selected.has(id) ? others : [...others, id]);
}

// The new outlines are selected, so that one key corrects their name.
async function reshape(decision) {
  const ids = await decide(decision);
  if (!isAskingAboutObject()) selectOnPhoto(ids);
}

function labelToAdd() {
  return { name: byId("add-as").value, is_taxon: true };
}

async function addAt(x, y) {
  viewer.canvas.classList.add("busy");
  try {
    await reshape({ kind: "add", photo: shown.photo.digest, point: [x, y], label: labelToAdd() });
  } finally {
    viewer.canvas.classList.remove("busy");
  }
}

function addDrawn(stroke) {
  return reshape({ kind: "draw", photo: shown.photo.digest, corners: stroke, label: labelToAdd() });
}

function likelyLabel(object) {
  return object.label.is_taxon
    ? object.label
    : { name: object.nearest_taxon ?? byId("add-as").value, is_taxon: true };
}

// The server finds the object that the line divides, so that the user is asked only if it works.
async function splitAlong(line) {
  const split = { photo: shown.photo.digest, line, selected: [...shown.selected] };
  const { object, pieces } = await ask("try-split", split);
  const label = await askForLabel(`Split into ${pieces} of`, { likely: likelyLabel(object) });
  if (label) await reshape({ kind: "split", id: object.id, line, label });
}

async function joinSelected() {
  if (isAskingAboutObject()) selectOnPhoto([question.object.id, ...shown.selected]);
  const parts = photoScreen.selection().sort((first, second) => second.diameter - first.diameter);
  if (parts.length < 2) return showMessage("Shift+click the outlines that belong together first.");
  const label = await askForLabel(`Join ${parts.length} into one`, { likely: likelyLabel(parts[0]) });
  if (label) await reshape({ kind: "join", ids: parts.map((part) => part.id), label });
}

async function decideArea(title, corners) {
  proposedCorners = corners;
  viewer.requestPaint();
  const answer = await askAboutArea(title, corners.length > 0);
  proposedCorners = [];
  viewer.requestPaint();
  if (!answer) return;
  const photo = answer.isForAll ? null : shown.photo.digest;
  await decide({ kind: "area", purpose: toolName, photo, corners, scales_volume: answer.scalesVolume });
}

function addArea(stroke) {
  return decideArea(
    toolName === "count" ? "Count only in this region" : "Ignore this area",
    areaCorners(stroke),
  );
}

function removeAreas() {
  return decideArea(toolName === "count" ? "Remove the counting region" : "Remove the ignored areas", []);
}

function pressToolKey(key) {
  const name = Object.keys(TOOLS).find((one) => TOOLS[one].key === key);
  if (name) return () => chooseTool(name);
  const escape = () => (shown.selected.size ? selectOnPhoto([]) : chooseTool("select"));
  return { escape, j: joinSelected, o: () => byId("photo-outlines").click() }[key];
}

viewer.onClick = (x, y, event) => inTurn(() => (TOOLS[toolName].onClick ?? selectAt)(x, y, event));
viewer.onStroke = (stroke) => inTurn(() => TOOLS[toolName].onStroke(stroke));
viewer.canvas.oncontextmenu = (event) => event.preventDefault();
for (const button of byId("tools").children) button.onclick = queued(() => chooseTool(button.dataset.tool));
byId("join").onclick = deciding(joinSelected);
byId("remove-areas").onclick = queued(removeAreas);
