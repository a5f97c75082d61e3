// One photo with its objects and areas. The photo comes in tiles, and outlines come when they are in view.

const TILE_SIDE = 512; // pixels; the server has the same number
const OUTLINES_AT_ONCE = 400;
const MAX_OUTLINED = 3000; // with more objects than this in view, their boxes are drawn
const EXCLUDED_COLOUR = "#808890";
const HIGHLIGHT = { colour: "#ffe600", width: 2, edged: true };
const SHADE = "#20262ca0"; // over the parts that are not counted

const viewer = new Viewer(byId("view"));
const shown = {
  photo: null, // an entry of `photos`
  objects: new Map(), // by id
  areas: [],
  version: null, // of the summary that these belong to
  selected: new Set(), // ids
  isFetchingOutlines: false,
};
let photos = [];
let photosByDigest = new Map();

const photoScreen = {
  parts: ["photo-screen", "actions", "join", "photo-choice", "photo-warnings"],
  selection: () => [...shown.selected].map((id) => shown.objects.get(id)),
  hint: photoCountsText,
  load: () => showPhoto(shown.photo?.digest),
  apply: applyToPhoto,
  onKey: pressPhotoKey,
};

function photoWith(digest) {
  return photosByDigest.get(digest);
}

async function loadPhotoList() {
  photos = (await ask("photos")).photos;
  photosByDigest = new Map(photos.map((photo) => [photo.digest, photo]));
  byId("photo-list").replaceChildren(...photos.map((photo) => new Option(photo.name, photo.digest)));
}

// At level L, a tile is reduced 2 ** L times. The top level's one tile lies beneath, until the others come.
function tilesInView(photo, [left, top, right, bottom], scale) {
  const topLevel = Math.max(0, Math.ceil(Math.log2(Math.max(photo.width, photo.height) / TILE_SIDE)));
  const level = Math.max(0, Math.floor(-Math.log2(scale)));
  const tiles = [tileAt(photo, topLevel, 0, 0)];
  if (level >= topLevel) return tiles;
  const side = TILE_SIDE * 2 ** level;
  for (let row = Math.max(0, Math.floor(top / side)); row * side < Math.min(bottom, photo.height); row++) {
    for (
      let column = Math.max(0, Math.floor(left / side));
      column * side < Math.min(right, photo.width);
      column++
    ) {
      tiles.push(tileAt(photo, level, column, row));
    }
  }
  return tiles;
}

function tileAt(photo, level, column, row) {
  const side = TILE_SIDE * 2 ** level;
  const box = [
    column * side,
    row * side,
    Math.min((column + 1) * side, photo.width),
    Math.min((row + 1) * side, photo.height),
  ];
  return { address: addressOf(`/tiles/${photo.digest}/${level}/${column}/${row}`), box };
}

async function showPhoto(digest) {
  const photo = photoWith(digest) ?? photos[0];
  const isAnother = photo.digest !== shown.photo?.digest;
  byId("photo-list").value = photo.digest;
  if (isAnother || shown.version !== summary.version) {
    const { objects, areas, failure } = await ask("photo", { photo: photo.digest });
    const earlier = shown.objects;
    for (const object of objects) object.outline = earlier.get(object.id)?.outline;
    Object.assign(shown, { photo, areas, version: summary.version });
    shown.objects = new Map(objects.map((object) => [object.id, object]));
    viewer.photo = { ...photo, pictures: (box, scale) => tilesInView(photo, box, scale) };
    if (failure) showMessage(failure, true);
  }
  byId("photo-warnings").textContent = photo.warnings.join(" ");
  if (isAnother) viewer.zoomToPhoto();
  showObjects();
}

function applyToPhoto({ changed, gone, before, changes_areas }) {
  if (before !== shown.version || changes_areas) return showPhoto(shown.photo.digest);
  for (const id of gone) shown.objects.delete(id);
  for (const object of changed.filter((one) => one.photo === shown.photo.digest)) {
    object.outline = shown.objects.get(object.id)?.outline;
    shown.objects.set(object.id, object);
  }
  shown.version = summary.version;
  showObjects();
}

function showObjects() {
  viewer.objects = [...shown.objects.values()];
  selectOnPhoto([...shown.selected]);
}

function selectOnPhoto(ids) {
  shown.selected = new Set(ids.filter((id) => shown.objects.has(id)));
  viewer.requestPaint();
  showSelection();
}

function photoCountsText() {
  const counts = new Map();
  for (const { label, excluded } of shown.objects.values()) {
    if (label.is_taxon && !excluded) counts.set(label.name, (counts.get(label.name) ?? 0) + 1);
  }
  const parts = [...counts].map(([name, count]) => `${numberText(count)} ${name}`);
  return `On this photo: ${parts.join(", ") || "no animals"}`;
}

function zoomToObject({ box }) {
  const leastMargin = 50;
  viewer.zoomToBox(grownBox(box, Math.max(leastMargin, longerSide(box))));
}

async function locate(object) {
  await openScreen("photo");
  await showPhoto(object.photo);
  zoomToObject(object);
  selectOnPhoto([object.id]);
}

function stepToPhoto(step) {
  const next = photos[byId("photo-list").selectedIndex + step];
  if (next) return showPhoto(next.digest);
}

// Drawing

function usualStyle(object) {
  if (shown.selected.has(object.id)) return HIGHLIGHT;
  if (object.excluded) return { colour: EXCLUDED_COLOUR, width: 1, dashed: true };
  return {
    colour: colourOf(object.label),
    width: 1.5,
    dashed: !object.label.is_taxon,
    filled: object.validated,
  };
}

function polygonPath(corners) {
  return new Path2D(pathText([corners.flat()]));
}

function paintOutside(context, path) {
  const outside = polygonPath(rectangleCorners(viewer.visibleBox));
  outside.addPath(path);
  context.fillStyle = SHADE;
  context.fill(outside, "evenodd");
}

function paintArea(context, { purpose, corners }) {
  const path = polygonPath(corners);
  context.fillStyle = SHADE;
  if (purpose === "count") paintOutside(context, path);
  else context.fill(path);
  viewer.paintPath(path, { colour: "white", width: 1.5, dashed: purpose === "ignore" });
}

async function fetchOutlines(objects) {
  if (shown.isFetchingOutlines || !objects.length || objects.length > MAX_OUTLINED) return;
  shown.isFetchingOutlines = true;
  try {
    const ids = objects.slice(0, OUTLINES_AT_ONCE).map((object) => object.id);
    const { outlines } = await ask("outlines", { ids });
    for (const id of ids.filter((one) => shown.objects.has(one)))
      shown.objects.get(id).outline = outlines[id] ?? [];
    viewer.requestPaint();
  } catch (error) {
    showFailure(error);
  }
  shown.isFetchingOutlines = false;
}

viewer.styleOf = (object) => {
  if (!byId("photo-outlines").checked) return null;
  return activeScreen.styleOf ? activeScreen.styleOf(object) : usualStyle(object);
};
viewer.onPaint = (context, drawnAsBoxes) => {
  for (const area of shown.areas) paintArea(context, area);
  activeScreen.paint?.(context);
  paintStroke();
  fetchOutlines(drawnAsBoxes);
};

function pressPhotoKey(key) {
  return { pageup: () => stepToPhoto(-1), pagedown: () => stepToPhoto(1) }[key] ?? pressToolKey(key);
}

byId("photo-list").onchange = queued(() => showPhoto(byId("photo-list").value));
byId("previous-photo").onclick = queued(() => stepToPhoto(-1));
byId("next-photo").onclick = queued(() => stepToPhoto(1));
byId("photo-outlines").onchange = () => viewer.requestPaint();
byId("closer").onclick = () => viewer.zoomBy(BUTTON_ZOOM);
byId("farther").onclick = () => viewer.zoomBy(1 / BUTTON_ZOOM);
byId("fit").onclick = () => viewer.zoomToPhoto();
