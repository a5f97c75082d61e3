// The gallery's tiles: an object's picture with its outline, name and size.

const SVG = "http://www.w3.org/2000/svg";
const KEPT_THUMBNAILS = 2000;

const thumbnails = new Map(); // by the object's id, the oldest first
let thumbnailFetch = null; // a promise, while some are being fetched

function addShape(parent, tag, attributes = {}) {
  const shape = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

function addTile(object) {
  const tile = addElement(byId("sheet"), "div", { className: "tile", role: "option" });
  addShape(tile, "svg");
  addElement(tile, "div", { className: "caption" });
  addElement(tile, "span", { className: "size", textContent: sizeText(object) });
  showTile(tile, object);
  return tile;
}

function showTile(tile, object) {
  tile.title = `${describeObject(object)}, in ${photoWith(object.photo)?.name}`;
  tile.classList.toggle("validated", object.validated);
  const [picture, caption] = tile.children;
  picture.setAttribute("stroke", colourOf(object.label));
  caption.replaceChildren();
  addLabel(caption, object.label);
  if (!picture.children.length && thumbnails.has(object.id))
    showThumbnail(picture, thumbnails.get(object.id));
}

function showThumbnail(picture, { address, box, outline }) {
  const [x, y] = box;
  const width = box[2] - x;
  const height = box[3] - y;
  picture.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
  if (address)
    addShape(picture, "image", { href: address, x, y, width, height, preserveAspectRatio: "none" });
  addShape(picture, "path", { d: pathText(outline) });
}

// One request runs at a time, and brings what is ready in a moment. So no decision waits behind pictures.
function fetchThumbnails() {
  const fetchAll = async () => {
    while (await fetchSomeThumbnails()) showTiles();
  };
  thumbnailFetch ??= fetchAll()
    .catch(showFailure)
    .finally(() => (thumbnailFetch = null));
  return thumbnailFetch;
}

// Returns whether any came.
async function fetchSomeThumbnails() {
  const ids = gallery.objects.map((object) => object.id).filter((id) => !thumbnails.has(id));
  if (!ids.length) return false;
  const answer = await ask("thumbnails", { ids });
  for (const thumbnail of answer.thumbnails) thumbnails.set(thumbnail.id, thumbnail);
  while (thumbnails.size > KEPT_THUMBNAILS) thumbnails.delete(thumbnails.keys().next().value);
  if (answer.failure) showMessage(answer.failure, true);
  return answer.thumbnails.length > 0;
}
