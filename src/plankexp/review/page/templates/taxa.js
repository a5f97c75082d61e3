// The list of taxa with their counts, and the buttons that name the selected objects.

const DEBRIS = { name: "debris", is_taxon: false };
const UNKNOWN = { name: "unknown", is_taxon: false };
const NUMBERED_TAXA = 9;

let taxonColours = new Map();

function isSameLabel(first, second) {
  return first.name === second.name && first.is_taxon === second.is_taxon;
}

function colourOf(label) {
  return label.is_taxon ? taxonColours.get(label.name) : VERDICT_COLOURS[label.name];
}

// Every label, with the key that gives it.
function keyedLabels() {
  return summary.galleries.map(({ label }, index) => {
    if (!label.is_taxon) return { label, key: label.name[0].toUpperCase() };
    return { label, key: index < NUMBERED_TAXA ? String(index + 1) : "" };
  });
}

function taxonLabels() {
  return summary.galleries.map(({ label }) => label).filter((label) => label.is_taxon);
}

function addLabel(parent, label) {
  addElement(parent, "span", { className: "swatch" }).style.background = colourOf(label);
  addElement(parent, "span", { className: "name", textContent: label.name });
}

function describeObject(object) {
  const parts = [object.label.name, `${sizeText(object)} across`];
  parts.push(object.validated ? "validated" : `${Math.round(100 * object.chance)} % sure`);
  if (object.excluded) parts.push(`not counted: ${object.excluded}`);
  return parts.join(", ");
}

function sizeText(object) {
  return `${Number(object.diameter.toPrecision(object.diameter < 100 ? 2 : 3))} ${summary.unit}`;
}

function addTaxonRow({ label, count, validated }, key) {
  const row = addElement(byId(label.is_taxon ? "counted" : "not-counted"), "div", { className: "row" });
  const title = `Name the selected objects ${label.name}`;
  const onclick = deciding(() => nameSelected(label));
  addElement(row, "button", { className: "row-key", textContent: key || "←", title, onclick });
  const name = addElement(row, "button", {
    className: "row-name",
    onclick: queued(() => openGallery(label)),
  });
  name.title = `${label.name}: ${numberText(validated)} of ${numberText(count)} validated`;
  name.classList.toggle("current", isGalleryOpen(label));
  addLabel(name, label);
  addElement(name, "span", { className: "count", textContent: numberText(count) });
}

function showTaxa() {
  taxonColours = new Map(taxonLabels().map((label, index) => [label.name, colourAt(index)]));
  byId("counted").replaceChildren();
  byId("not-counted").replaceChildren();
  const keys = keyedLabels();
  summary.galleries.forEach((one, index) => addTaxonRow(one, keys[index].key));
  byId("least-sure").classList.toggle("current", isGalleryOpen(LEAST_SURE));
  byId("look-alikes").classList.toggle("current", isGalleryOpen(LOOK_ALIKES));
  byId("total").textContent = numberText(summary.counted);
  let progress = `${numberText(summary.validated)} of ${countText(summary.objects, "object")} validated.`;
  if (summary.excluded)
    progress += ` Your areas and size limits leave out ${numberText(summary.excluded)} more.`;
  byId("progress").textContent = progress;
  byId("size-limits").textContent = sizeLimitsText(summary.sizes);
}

function sizeLimitsText({ smallest, largest, unit }) {
  if (!smallest && !largest) return "Size limits…";
  const range = largest ? `${smallest ?? 0} to ${largest}` : `from ${smallest}`;
  return `Size limits: ${range} ${unit}`;
}

// The buttons follow the selection.
function showSelection() {
  const selected = activeScreen.selection();
  for (const button of document.querySelectorAll("#accept, #rename, #debris, #unknown, .row-key")) {
    button.disabled = !selected.length;
  }
  byId("join").disabled = selected.length < 2;
  byId("locate").disabled = selected.length !== 1;
  let text = `${numberText(selected.length)} selected`;
  if (selected.length === 1) text = describeObject(selected[0]);
  if (!selected.length) text = activeScreen.hint();
  byId("selected").textContent = text;
}

// Without a `label`, each object keeps the one that is shown.
async function nameObjects(objects, label = null) {
  if (!objects.length) return;
  await decide({
    kind: "name",
    objects: objects.map((object) => ({
      id: object.id,
      label: label ?? object.label,
      was_open: !object.validated,
    })),
  });
}

async function nameSelected(label = null) {
  const selected = activeScreen.selection();
  if (!selected.length) return;
  await nameObjects(selected, label);
  activeScreen.afterNaming?.();
}

async function renameSelected() {
  const count = activeScreen.selection().length;
  if (!count) return;
  const label = await askForLabel(`Name ${countText(count, "object")}`);
  if (label) await nameSelected(label);
}

byId("accept").onclick = deciding(() => nameSelected());
byId("rename").onclick = deciding(renameSelected);
byId("debris").onclick = deciding(() => nameSelected(DEBRIS));
byId("unknown").onclick = deciding(() => nameSelected(UNKNOWN));
byId("new-taxon").onclick = queued(async () => {
  const label = await askForLabel("New taxon", { choices: [] });
  if (label) await decide({ kind: "taxon", name: label.name });
});
byId("size-limits").onclick = queued(async () => {
  const limits = await askForSizeLimits();
  if (limits) await decide({ kind: "sizes", ...limits });
});
