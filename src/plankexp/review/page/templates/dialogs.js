// Questions to the user. Each returns null if it is cancelled.

// Resolves to whether the dialog was closed with OK.
function showDialog(dialog) {
  viewNumber++;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "ok")));
}

// The labels that hold the text, those that start with it first. Last comes the text as a new taxon.
function matchingLabels(choices, text) {
  const wanted = text.toLowerCase();
  const position = (label) => label.name.toLowerCase().indexOf(wanted);
  const matches = choices.filter((label) => position(label) >= 0);
  const exact = matches.filter((label) => label.name.length === text.length);
  if (text)
    matches.sort(
      (first, second) => position(first) - position(second) || first.name.length - second.name.length,
    );
  return text && !exact.length ? [...matches, { name: text, is_taxon: true, isNew: true }] : matches;
}

async function askForLabel(
  title,
  { choices = summary.galleries.map((one) => one.label), likely = null } = {},
) {
  const dialog = byId("name-dialog");
  const input = byId("name-text");
  let matches = choices;
  let chosen = likely ? choices.findIndex((label) => isSameLabel(label, likely)) : 0;

  function showMatches() {
    byId("name-choices").replaceChildren();
    matches.forEach((label, index) => {
      const button = addElement(byId("name-choices"), "button", { className: "row-name", value: "ok" });
      button.classList.toggle("current", index === chosen);
      button.onclick = () => (chosen = index);
      if (label.isNew) button.textContent = `+ New taxon “${label.name}”`;
      else addLabel(button, label);
    });
    byId("name-choices").children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  input.oninput = () => {
    matches = matchingLabels(choices, input.value.trim());
    chosen = 0;
    showMatches();
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || event.isComposing) return;
    event.preventDefault();
    if (!matches.length) return;
    chosen = (chosen + step + matches.length) % matches.length;
    if (event.key === "Enter") dialog.close("ok");
    else showMatches();
  };
  byId("name-title").textContent = title;
  input.value = "";
  showMatches();
  if (!(await showDialog(dialog))) return null;
  return { name: matches[chosen].name, is_taxon: matches[chosen].is_taxon };
}

async function askAboutArea(title, asksForVolume) {
  const form = byId("area-dialog").querySelector("form");
  form.reset();
  byId("area-title").textContent = title;
  byId("area-volume").hidden = !asksForVolume;
  byId("area-volume").disabled = !asksForVolume;
  if (!(await showDialog(byId("area-dialog")))) return null;
  const scalesVolume = asksForVolume ? form.elements.volume.value === "yes" : null;
  return { isForAll: form.elements.scope.value === "all", scalesVolume };
}

async function askForSizeLimits() {
  const { smallest, largest } = byId("size-dialog").querySelector("form").elements;
  const isSameUnit = summary.sizes.unit === summary.unit;
  smallest.value = isSameUnit ? summary.sizes.smallest : "";
  largest.value = isSameUnit ? summary.sizes.largest : "";
  byId("size-unit").textContent = summary.unit;
  if (!(await showDialog(byId("size-dialog")))) return null;
  return { smallest: Number(smallest.value) || null, largest: Number(largest.value) || null };
}
