// What a reader sees in one cell's output. Each list names the places that have one kind of fault.
(cell) => {
  const area = cell.querySelector(".jp-OutputArea");
  const visible = (selector) => [...area.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const name = (element) => `${element.localName}.${element.className}: ${element.textContent.slice(0, 80)}`;
  const textsIn = (root) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    const nodes = [];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    return nodes.filter((node) => node.data.trim() && node.parentElement.checkVisibility());
  };
  const boxes = (node, start = 0, end = node.length) => {
    const range = new Range();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((box) => box.width);
  };

  // Controls are not saved, and a live chart's caption changes with the time.
  const numbers = textsIn(area)
    .filter((node) => !node.parentElement.closest(".npu-controls, .npu-caption"))
    .flatMap((node) => node.data.match(/\d+(?:[.,]\d+)*/g) ?? []);
  const text = area.innerText;
  const closed = [...area.querySelectorAll("details:not([open])")];
  closed.forEach((each) => (each.open = true));
  const texts = visible(".npu-view").flatMap(textsIn);

  const scrolling = visible(":has(.npu-view), .npu-view, .npu-view *").filter(
    (box) => /auto|scroll/.test(getComputedStyle(box).overflowX) && box.scrollWidth > box.clientWidth + 1,
  );

  // Only a line of source may end in an ellipsis. All other text must lie inside its cell and its view.
  const cutOff = texts.filter((node) => {
    if (node.parentElement.closest(".npu-clip")) return false;
    const edge = Math.min(
      ...["td, th", ".npu-view"].map((around) => node.parentElement.closest(around)?.getBoundingClientRect().right ?? 1e9),
    );
    return [...node.data.matchAll(/\S+/g)].some((word) =>
      boxes(node, word.index, word.index + word[0].length).some((box) => box.right > edge + 1),
    );
  });

  const brokenWords = texts
    .filter((node) => node.parentElement.closest("td, code"))
    .flatMap((node) =>
      [...node.data.matchAll(/[a-z]{2,}/gi)]
        .filter((word) => new Set(boxes(node, word.index, word.index + word[0].length).map((box) => box.top)).size > 1)
        .map((word) => word[0]),
    );

  const unindented = visible(".npu-view pre").filter((pre) => {
    const style = getComputedStyle(pre);
    return !/left|start/.test(style.textAlign) || !style.whiteSpace.startsWith("pre");
  });

  const isLabel = (node) => node instanceof Element && getComputedStyle(node).display == "inline" && node.innerText;
  const runTogether = visible(".npu-view :not(pre *, code *)").filter((label) => {
    const next = label.nextSibling;
    if (label.matches(".npu-badge") && next?.data == " ") return next.nextSibling?.matches?.(".npu-badge");
    return isLabel(label) && isLabel(next) && /\S$/.test(label.textContent) && /^\S/.test(next.textContent);
  });

  closed.forEach((each) => (each.open = false));
  return {
    text,
    numbers,
    styled: area.querySelector("style") != null,
    widgets: visible(".npu-widget").length,
    snapshots: visible(".npu-snapshot").length,
    scrolling: scrolling.map(name),
    cut_off: cutOff.map((node) => name(node.parentElement)),
    broken_words: brokenWords,
    unindented: unindented.map(name),
    run_together: runTogether.map((label) => name(label.parentElement)),
  };
}
