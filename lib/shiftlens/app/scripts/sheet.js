// A table of boxes, a row for each group. Python lays it out in `shown`, and is sent each edit by name.

export function render({ model, el }) {
  const boxesOf = (row) => [...row.querySelectorAll("input")]
  const rows = () => [...el.querySelectorAll("tr:has(input)")]
  const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties))

  let turn = model.shown.turn
  let laidOut = ""

  // A box's `defaultValue` is what was last entered or shown, so any other value is still being typed.
  function show() {
    const { columns, groups, cells } = model.shown
    if (laidOut !== JSON.stringify(groups)) layOut(columns, groups)
    else if (model.shown.turn !== turn) return // the answer to a later edit is on its way
    rows().forEach((row, place) =>
      boxesOf(row).forEach((box, column) => box.value === box.defaultValue && fill(box, cells[place][column])),
    )
  }

  function layOut(columns, groups) {
    laidOut = JSON.stringify(groups)
    el.replaceChildren()
    const table = add(el, "table", { hidden: !groups.length })
    const head = table.createTHead().insertRow()
    for (const title of ["Group", ...columns.map((column) => column.title)]) add(head, "th", { textContent: title })
    const body = table.createTBody()
    groups.forEach(({ name, heading, label }, place) => {
      if (heading && heading !== groups[place - 1]?.heading) {
        add(body.insertRow(), "th", { textContent: heading, colSpan: columns.length + 1, className: "heading" })
      }
      const row = body.insertRow()
      add(row, "th", { textContent: label, scope: "row" })
      columns.forEach(({ title, blank }, column) => {
        const box = { type: "text", placeholder: blank, maxLength: 30, ariaLabel: `${title}, ${name}` }
        add(row.insertCell(), "input", { ...box, cell: { group: name, column } })
      })
    })
  }

  function fill(box, text) {
    box.value = box.defaultValue = text
    box.style.width = `${Math.max(text.length, 4) + 2}ch`
  }

  function enter() {
    const edited = rows().flatMap(boxesOf).filter((box) => box.value !== box.defaultValue)
    edited.forEach((box) => fill(box, box.value))
    model.send_msg({ turn: ++turn, edits: edited.map((box) => ({ ...box.cell, text: box.value })) })
  }

  // Cells copied from a spreadsheet fill the boxes to the right and below.
  function paste(event) {
    const lines = event.clipboardData.getData("text").replace(/\r?\n$/, "").split(/\r?\n/)
    if (lines.length === 1 && !lines[0].includes("\t")) return
    event.preventDefault()
    const row = event.target.closest("tr")
    const [below, left] = [rows().slice(rows().indexOf(row)), boxesOf(row).indexOf(event.target)]
    const block = lines.map((line) => line.split("\t"))
    const fits = block.length <= below.length && block.every((line) => left + line.length <= boxesOf(row).length)
    if (!fits) return alert(`These ${block.length} × ${block[0].length} cells do not fit here. Copy the numbers alone.`)
    block.forEach((line, down) => line.forEach((text, across) => (boxesOf(below[down])[left + across].value = text)))
    enter()
  }

  el.addEventListener("change", enter)
  el.addEventListener("paste", paste)
  model.on("shown", show)
  show()
}
