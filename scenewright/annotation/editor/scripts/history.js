"use strict";
// The objects of a layout, and the undo history of their edits.
//
// Objects and states are immutable, so the stacks only hold references.

/** Returns the fields of an object that a download includes. */
function toSerializableObject({ id, label, bbox, mask }) {
  return { id, label, bbox, mask };
}

function toKeyedObject(object) {
  return {
    ...toSerializableObject(object),
    key: object.id === null ? `added ${Math.random()}` : `sent ${object.id}`,
  };
}

function areObjectsEqual(objects, otherObjects) {
  const serializeObject = (object) => JSON.stringify(toSerializableObject(object));
  return (
    objects.length === otherObjects.length &&
    objects.every(
      (object, index) =>
        object === otherObjects[index] || serializeObject(object) === serializeObject(otherObjects[index]),
    )
  );
}

/** Like `areObjectsEqual`, but also compares the presence of `lastMasked`. */
function areEditStatesEqual(objects, otherObjects) {
  return (
    areObjectsEqual(objects, otherObjects) &&
    objects.every(({ lastMasked }, index) => !lastMasked === !otherObjects[index].lastMasked)
  );
}

/** A subclass defines the getter `state`, and `restoreState(state)`, which makes a state current. */
class EditHistory {
  undoStack = [];
  redoStack = [];

  /** Makes `state` current as an undoable step, which `coalesce` merges with the previous one. */
  pushState(state, { coalesce = false } = {}) {
    if (!coalesce || !this.undoStack.length) this.undoStack.push(this.state);
    this.redoStack = [];
    this.restoreState(state);
  }

  undo() {
    this.redoStack.push(this.state);
    this.restoreState(this.undoStack.pop());
  }

  redo() {
    this.undoStack.push(this.state);
    this.restoreState(this.redoStack.pop());
  }
}
