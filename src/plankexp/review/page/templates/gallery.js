// The sorting grid. A page fills the screen exactly, and its tiles stay in place until it is turned.
// So "accept the rest" covers only what the user has seen.

const LEAST_SURE = { title: "Least sure of all" };
const LOOK_ALIKES = { title: "Look-alikes" };
const GROUP_GRID = { columns: 6, rows: 4 }; // holds the largest group
const CAPTION_HEIGHT = 18; // pixels

const gallery = {
  subject: LEAST_SURE, // or LOOK_ALIKES, or a label
  offset: 0, // of the page, in objects or in groups
  columns: 1,
  rows: 1,
  objects: [], // of the page
  tiles: [],
  isWaiting: false, // for the groups
  selected: new Set(), // indices into `objects`
  cursor: -1, // the tile that was last clicked, or reached with the arrows
  isByKeys: false, // whether the arrows put it there
  drag: null,
  resizeTimer: null,
};

const galleryScreen = {
  parts: ["gallery-screen", "actions", "locate", "finish-page"],
  selection: () => [...gallery.selected].map((index) => gallery.objects[index]),
  hint: () =>
    isGrouped() ? "Name the odd ones first, then the rest." : "Correct the wrong ones, accept the rest.",
  load: loadGallery,
  apply: applyToGallery,
  afterNaming: selectNextOpenTile,
  onKey: pressGalleryKey,
};

function isGalleryOpen(subject) {
  if (activeScreen !== galleryScreen) return false;
  return subject.title ? subject === gallery.subject : isSameLabel(subject, gallery.subject);
}

async function openGallery(subject) {
  gallery.subject = subject;
  gallery.offset = 0;
  await openScreen("gallery");
}

// Filling a page

function layOutSheet() {
  const sheet = byId("sheet");
  const side = Number(byId("tile-size").value);
  gallery.columns = Math.max(2, Math.round(sheet.clientWidth / side));
  gallery.rows = Math.max(1, Math.round(sheet.clientHeight / (side + CAPTION_HEIGHT)));
  if (isGrouped()) Object.assign(gallery, GROUP_GRID);
  sheet.style.gridTemplate = `repeat(${gallery.rows}, minmax(0, 1fr)) / repeat(${gallery.columns}, minmax(0, 1fr))`;
}

function isGrouped() {
  return gallery.subject === LOOK_ALIKES;
}

// A page of look-alikes is one group.
function pageLength() {
  return isGrouped() ? 1 : gallery.rows * gallery.columns;
}

async function fetchPage() {
  if (isGrouped()) return ask("group", { offset: gallery.offset });
  const label = gallery.subject === LEAST_SURE ? null : gallery.subject;
  const choice = { label, show: byId("gallery-show").value, order: byId("gallery-order").value };
  return ask("gallery", { offset: gallery.offset, limit: pageLength(), ...choice });
}

async function loadGallery() {
  byId("gallery-title").textContent = gallery.subject.title ?? gallery.subject.name;
  for (const id of ["gallery-show", "gallery-order", "tile-size"]) byId(id).hidden = isGrouped();
  layOutSheet();
  const { total, objects, waiting } = await fetchPage();
  if (gallery.offset && gallery.offset >= total) return reloadFromStart();
  viewNumber++;
  Object.assign(gallery, { objects, cursor: -1, isWaiting: waiting });
  byId("sheet").replaceChildren();
  gallery.tiles = objects.map(addSelectableTile);
  if (!objects.length) addElement(byId("sheet"), "p", { className: "empty", textContent: emptyText() });
  const first = numberText(gallery.offset + 1);
  const range = isGrouped() ? `Group ${first}` : `${first}–${numberText(gallery.offset + objects.length)}`;
  byId("gallery-range").textContent = total ? `${range} of ${numberText(total)}` : "";
  byId("previous-page").disabled = !gallery.offset;
  byId("next-page").disabled = !total;
  select([]);
  showTiles();
  fetchThumbnails();
}

function emptyText() {
  if (gallery.isWaiting) return "The model is looking at the objects. The groups will appear here.";
  const showsOpen = isGrouped() || byId("gallery-show").value === "open";
  return showsOpen ? "Nothing here is left to review." : "There is nothing here.";
}

// Selecting takes its turn too, so that a click is never caught by a key that was pressed before it.
function addSelectableTile(object, index) {
  const tile = addTile(object);
  tile.onpointerdown = (event) => inThisView(() => pressTile(index, event));
  tile.onpointerenter = (event) => inThisView(() => dragToTile(index, event));
  tile.ondblclick = queued(() => locate(gallery.objects[index]));
  return tile;
}

function openObjects() {
  return gallery.objects.filter((object) => !object.validated);
}

function isPageShown() {
  return gallery.objects.length > 0 && gallery.objects.every((object) => thumbnails.has(object.id));
}

function showTiles() {
  gallery.tiles.forEach((tile, index) => showTile(tile, gallery.objects[index]));
  const rest = openObjects().length;
  const which = rest === gallery.objects.length ? "these" : "the other";
  const verb = isGrouped() ? "Name" : "Accept";
  byId("finish-page").textContent = rest ? `${verb} ${which} ${rest} ›` : "Next page ›";
  byId("finish-page").disabled = !isPageShown();
}

async function applyToGallery({ changed, gone }) {
  const byObjectId = new Map(changed.map((object) => [object.id, object]));
  const isOnPage = new Set(gallery.objects.map((object) => object.id));
  const reachesFurther = gone.length || changed.some((object) => object.excluded || !isOnPage.has(object.id));
  if (reachesFurther) return loadGallery();
  gallery.objects = gallery.objects.map((object) => byObjectId.get(object.id) ?? object);
  showTiles();
}

// Turning the page

// Objects that no longer belong to this gallery have left it, so the next page starts that much earlier.
function countRemaining() {
  if (isGrouped()) return 1;
  const show = byId("gallery-show").value;
  const isShown = (object) => show === "all" || object.validated === (show === "validated");
  const hasLabel = (object) => gallery.subject === LEAST_SURE || isSameLabel(object.label, gallery.subject);
  return gallery.objects.filter((object) => isShown(object) && hasLabel(object)).length;
}

async function turnPage(step) {
  gallery.offset = Math.max(0, gallery.offset + (step > 0 ? countRemaining() : -pageLength()));
  await loadGallery();
}

// Look-alikes get one name together. On any other page, each object keeps its own.
async function finishPage() {
  if (!isPageShown()) return;
  const rest = openObjects();
  let label = null;
  if (isGrouped() && rest.length) {
    label = await askForLabel(`Name ${countText(rest.length, "object")}`, { likely: rest[0].label });
    if (!label) return;
  }
  await nameObjects(rest, label);
  await turnPage(1);
}

// Selecting

function select(indices) {
  gallery.selected = new Set(indices);
  gallery.tiles.forEach((tile, index) => (tile.ariaSelected = gallery.selected.has(index)));
  showSelection();
}

function indicesBetween(one, other) {
  const first = Math.min(one, other);
  return Array.from({ length: Math.abs(one - other) + 1 }, (_, step) => first + step);
}

function pressTile(index, event) {
  if (event.button !== 0) return;
  gallery.drag = { from: index, before: [...gallery.selected] };
  if (event.shiftKey && gallery.cursor >= 0) {
    select([...gallery.selected, ...indicesBetween(gallery.cursor, index)]);
  } else if (gallery.selected.has(index)) {
    select([...gallery.selected].filter((other) => other !== index));
  } else {
    select([...gallery.selected, index]);
  }
  gallery.cursor = index;
  gallery.isByKeys = false;
}

// A drag selects the rectangle of tiles between its two ends.
function dragToTile(index, event) {
  if (event.buttons !== 1 || !gallery.drag) return;
  const corner = (at) => [gallery.tiles[at].offsetLeft, gallery.tiles[at].offsetTop];
  const rectangle = boxAround([corner(gallery.drag.from), corner(index)]);
  const inside = [...gallery.tiles.keys()].filter((at) => boxesOverlap(rectangle, boxAround([corner(at)])));
  select([...gallery.drag.before, ...inside]);
}

// With the keyboard, one tile after another can be named without touching the arrows.
function selectNextOpenTile() {
  const next = gallery.objects.findIndex((object, index) => index > gallery.cursor && !object.validated);
  if (!gallery.isByKeys || next < 0) return select([]);
  gallery.cursor = next;
  select([next]);
}

function moveCursor(step, extendsSelection) {
  if (!gallery.objects.length) return;
  const from = gallery.cursor;
  gallery.cursor = from < 0 ? 0 : Math.max(0, Math.min(gallery.objects.length - 1, from + step));
  gallery.isByKeys = true;
  const passed = indicesBetween(Math.max(from, 0), gallery.cursor);
  select(extendsSelection ? [...gallery.selected, ...passed] : [gallery.cursor]);
}

// Returns what the key does, if anything.
function pressGalleryKey(key, event) {
  const row = gallery.columns;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -row, arrowdown: row }[key];
  if (step) return () => moveCursor(step, event.shiftKey);
  if (key === "enter" && event.shiftKey) return finishPage;
  return {
    "ctrl+a": () => select(gallery.objects.keys()),
    escape: () => select([]),
    pageup: () => turnPage(-1),
    pagedown: () => turnPage(1),
    o: () => byId("gallery-outlines").click(),
    p: () => byId("locate").click(),
  }[key];
}

function reloadFromStart() {
  gallery.offset = 0;
  return loadGallery();
}

addEventListener(
  "pointerup",
  queued(() => (gallery.drag = null)),
);
addEventListener("resize", () => {
  clearTimeout(gallery.resizeTimer);
  gallery.resizeTimer = setTimeout(
    queued(() => activeScreen === galleryScreen && loadGallery()),
    200,
  );
});
byId("least-sure").onclick = queued(() => openGallery(LEAST_SURE));
byId("look-alikes").onclick = queued(() => openGallery(LOOK_ALIKES));
byId("gallery-show").onchange = queued(reloadFromStart);
byId("gallery-order").onchange = queued(reloadFromStart);
byId("tile-size").onchange = queued(loadGallery);
byId("gallery-outlines").onchange = (event) =>
  byId("sheet").classList.toggle("no-outlines", !event.target.checked);
byId("previous-page").onclick = queued(() => turnPage(-1));
byId("next-page").onclick = queued(() => turnPage(1));
byId("finish-page").onclick = deciding(finishPage);
byId("locate").onclick = queued(() => locate(activeScreen.selection()[0]));
