//! Short-lived items under small indices that are reused. Unlike a general slab it does not check for vacancy, which
//! matters on the path of every message: an owner must know its index to be live, or mark the item before it frees it.

const NONE: u32 = u32::MAX;

/// The list of vacancies is the least used, and comes last.
#[derive(Debug)]
#[repr(C)]
pub struct Pool<T> {
    /// The vacant index that is kept off the list, which a pool of one item then never touches.
    spare: u32,
    live: u32,
    items: Vec<T>,
    vacant: Vec<u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Vec::new(), vacant: Vec::new(), spare: NONE, live: 0 }
    }
}

impl<T> Pool<T> {
    #[inline(always)]
    pub fn insert(&mut self, item: T) -> usize {
        self.live += 1;
        let index = match std::mem::replace(&mut self.spare, NONE) {
            NONE => self.vacant.pop().unwrap_or(NONE),
            spare => spare,
        };
        match self.items.get_mut(index as usize) {
            Some(place) => {
                *place = item;
                index as usize
            }
            None => {
                self.make_room();
                self.items.push(item);
                self.items.len() - 1
            }
        }
    }

    /// It does not take the item, which would then be built on the stack and copied for every insert.
    #[cold]
    fn make_room(&mut self) {
        if self.items.len() == self.items.capacity() {
            self.items.reserve_exact(crate::base::growth::extra_room(self.items.len()));
        }
    }

    /// The item stays readable until its index is reused.
    #[inline(always)]
    pub fn free(&mut self, index: usize) {
        self.live -= 1;
        match self.spare {
            NONE => self.spare = index as u32,
            _ => self.vacant.push(index as u32),
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.live as usize
    }

    /// One more than the highest index ever used.
    pub fn index_limit(&self) -> usize {
        self.items.len()
    }

    /// Every item by index, with those that have been freed as they were left.
    pub fn with_vacant(&self) -> &[T] {
        &self.items
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        let mut live = vec![true; self.items.len()];
        self.vacant
            .iter()
            .chain([&self.spare])
            .filter(|&&index| index != NONE)
            .for_each(|&index| live[index as usize] = false);
        self.items.iter().enumerate().filter(move |(index, _)| live[*index])
    }
}

impl<T> std::ops::Index<usize> for Pool<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        &self.items[index]
    }
}

impl<T> std::ops::IndexMut<usize> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.items[index]
    }
}
