// The form for tags. A tag is the number of its value, so that renaming a value keeps its tags.
const byId = (id) => document.getElementById(id);
const slides = [...byId("examples").children];
const count = slides.length - 1;
const state = { name: form.name, values: [...form.values], tags: Array(count).fill(null), at: 0 };
while (state.values.length < 2) state.values.push("");
try {
  Object.assign(state, JSON.parse(localStorage.getItem(form.store)));
} catch {
  addEventListener("beforeunload", (event) => event.preventDefault()); // this browser stores nothing
}

// Spellings that differ only in these ways are read as one.
const plain = (text) => text.toLowerCase().replace(/[\s_-]+/g, "");

function problem() {
  const named = state.values.filter((value) => value);
  const unknown = named.find((value) => form.missing.includes(value.toLowerCase()));
  if (!state.name) return "Give what differs a name.";
  if (form.taken.map(plain).includes(plain(state.name))) return `The name “${state.name}” is taken; use another.`;
  if (state.name.includes(",")) return "The name cannot hold a comma.";
  if (unknown) return `“${unknown}” would be read as no tag; use another word.`;
  if (new Set(named.map(plain)).size < named.length) return "Two values have the same name.";
  if (state.tags.some((tag) => tag !== null && !state.values[tag])) return "A value that has tags needs a name.";
  return "";
}

function show() {
  const tagged = state.tags.filter((tag) => tag !== null).length;
  slides.forEach((slide, place) => (slide.hidden = place !== state.at));
  [...byId("choices").children].forEach((button, value) => {
    button.lastChild.textContent = ` ${state.values[value] || "(name it above)"}`;
    button.disabled = !state.values[value] || state.at === count;
    button.setAttribute("aria-pressed", state.tags[state.at] === value);
  });
  byId("progress").textContent = `Example ${Math.min(state.at + 1, count)} of ${count}; ${tagged} tagged.`;
  byId("problem").textContent = problem();
  byId("save").disabled = !tagged || Boolean(problem());
}

function change(fields) {
  Object.assign(state, fields);
  show();
  localStorage.setItem(form.store, JSON.stringify(state));
}

function move(step) {
  change({ at: Math.min(Math.max(state.at + step, 0), count) });
}

function tag(value) {
  if (!state.values[value] || state.at === count) return;
  state.tags[state.at] = value;
  move(1);
}

function addValue(value) {
  const label = byId("values").appendChild(document.createElement("label"));
  const input = document.createElement("input");
  label.append(`Value ${value + 1} `, input);
  input.value = state.values[value];
  input.placeholder = ["such as land", "such as water"][value] ?? "";
  input.disabled = value < form.values.length; // earlier tags have it
  input.oninput = () => change({ values: state.values.with(value, input.value.trim()) });
  input.onkeydown = (event) => event.key === "Enter" && input.blur();
  const button = byId("choices").appendChild(document.createElement("button"));
  button.append(Object.assign(document.createElement("kbd"), { textContent: value + 1 }), "");
  button.onclick = () => tag(value);
}

function save() {
  const inert = (text) => (/^'*[=+\-@]/.test(text) ? `'${text}` : text); // never a formula
  const tags = state.tags.map((value) => inert(state.values[value] ?? ""));
  const rows = form.cells.map((cells, place) => (place < count ? cells.with(-1, tags[place]) : cells));
  const lines = [form.header.with(-1, inert(state.name)), ...rows].map((cells) =>
    cells.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(","),
  );
  const file = new Blob([`\ufeff${lines.join("\n")}\n`], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "tags.csv" }).click();
}

state.values.forEach((_, value) => addValue(value));
byId("name").value = state.name;
byId("name").oninput = (event) => change({ name: event.target.value.trim() });
byId("more").onclick = () => {
  addValue(state.values.push("") - 1);
  change({});
};
byId("back").onclick = () => move(-1);
byId("skip").onclick = () => move(1);
byId("save").onclick = save;
addEventListener("keydown", (event) => {
  if (event.target.tagName === "INPUT" || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (/^[1-9]$/.test(event.key)) tag(event.key - 1);
  if (event.key === "ArrowLeft") move(-1);
  if (event.key === "ArrowRight") move(1);
});
show();
