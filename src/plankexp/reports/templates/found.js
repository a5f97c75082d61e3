// The overview and the galleries of a report. The page holds their data as JSON.

const FIRST_THUMBNAILS = 60; // of a gallery; "Show more" then triples the number

const { overviews, objects, taxa, others = [], verdicts = [] } = JSON.parse(byId("data").textContent);
const unit = byId("gallery").dataset.unit;
const taxonColours = new Map(taxa.map(([name], index) => [name, colourAt(index)]));
const viewer = new Viewer(byId("view"));
let chosen = null;

// Only the objects that are not counted have a verdict.
function describe(object) {
  let name = object.taxon;
  if (object.verdict) {
    name = `${object.verdict}, not counted (nearest taxon: ${object.nearest_taxon})`;
  }
  let text = `Object ${object.id} in ${object.image}: ${name}`;
  if (object.length !== null) {
    text += `, ${Number(object.length.toPrecision(3))} ${unit} long`;
  }
  if (object.validated) {
    text += ", validated";
  } else if (object.score !== null) {
    text += `, score ${object.score.toFixed(2)}`;
  }
  return text;
}

// The overview

function showOverview(index) {
  const { width, height, address } = overviews[index];
  viewer.photo = { width, height, pictures: () => [{ address, box: [0, 0, width, height] }] };
  viewer.objects = objects.concat(others).filter((object) => object.overview === index);
  viewer.zoomToPhoto();
  byId("image").selectedIndex = index;
}

function choose(object) {
  chosen = object;
  byId("chosen").textContent = describe(object);
  viewer.requestPaint();
}

function goTo(object) {
  if (object.verdict) byId("outlined-others").checked = true;
  showOverview(object.overview);
  viewer.zoomToBox(grownBox(object.box, longerSide(object.box)));
  choose(object);
  viewer.canvas.scrollIntoView({ block: "center" });
}

viewer.styleOf = (object) => {
  if (!byId(object.verdict ? "outlined-others" : "outlined").checked) return null;
  let style = { colour: taxonColours.get(object.taxon), width: 1 };
  if (object.verdict) style = { colour: VERDICT_COLOURS[object.verdict], width: 2, dashed: true };
  if (object === chosen) style.width = 3;
  return style;
};
viewer.onClick = (x, y) => {
  const clicked = viewer.objectAt(x, y);
  if (clicked) choose(clicked);
};
byId("closer").onclick = () => viewer.zoomBy(BUTTON_ZOOM);
byId("farther").onclick = () => viewer.zoomBy(1 / BUTTON_ZOOM);
byId("fit").onclick = () => viewer.zoomToPhoto();
byId("image").onchange = () => showOverview(byId("image").selectedIndex);
byId("outlined").onchange = () => viewer.requestPaint();
byId("outlined-others")?.addEventListener("change", () => viewer.requestPaint());

// The galleries

function addGallery(parent, name, count, members) {
  const pictured = members.filter((object) => object.picture);
  pictured.sort((first, second) => second.length - first.length);
  let title = `${name}: ${count}`;
  if (pictured.length < count) title += `, of which a random ${pictured.length} are here`;
  addElement(parent, "h3", { textContent: title });
  const sheet = addElement(parent, "div", { className: "sheet" });
  const button = addElement(parent, "button", { textContent: "Show more" });

  function showMore() {
    const start = sheet.children.length;
    const end = Math.max(FIRST_THUMBNAILS, 3 * start);
    for (const object of pictured.slice(start, end)) {
      const picture = addElement(sheet, "img", { src: object.picture, title: describe(object), alt: name });
      if (object.outline) picture.onclick = () => goTo(object);
    }
    button.hidden = sheet.children.length === pictured.length;
  }

  button.onclick = showMore;
  showMore();
}

// Filling the page

for (const overview of overviews) {
  addElement(byId("image"), "option", { textContent: overview.name });
}
document.querySelectorAll(".swatch").forEach((swatch, index) => {
  swatch.style.background = colourAt(index);
});
for (const [name, count] of taxa) {
  const members = objects.filter((object) => object.taxon === name);
  addGallery(byId("gallery"), name, count, members);
}
for (const [name, count] of verdicts) {
  const members = others.filter((object) => object.verdict === name);
  addGallery(byId("others"), name, count, members);
}
showOverview(0);
